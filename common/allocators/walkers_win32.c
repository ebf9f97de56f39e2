#include "common/allocators/walker.h"

const struct walker *const walkers[] = {NULL};
