/* The RTTI of a platform's own C++ ABI, where it has one beside the Itanium ABI of types.c. */
#pragma once

#include "common/heap/image.h"

/* The name of the class that has this vtable, or NULL. It is mangled as types.c's are where that
 * can be done, and lasts as long as the snapshot. */
const char *rtti_native_name(const struct image *image, uint64_t vtable);
