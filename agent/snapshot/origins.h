/* Where the profiler saw a snapshot's blocks being allocated. */
#pragma once

#include "common/heap/image.h"

/* NULL unless the profiler runs. A frame in a module that has since been unloaded gets an address
 * that no module has, rather than the name of what lies there now. */
const struct origins *origins_get(void);
