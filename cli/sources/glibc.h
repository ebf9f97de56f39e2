/* glibc's malloc in a source: in libc.so, or inside a static program. */
#pragma once

#include "common/allocators/allocator.h"
#include "common/heap/modules.h"

extern const struct allocator allocator_glibc;

/* NULL if no shared glibc is loaded. */
const struct image_module *glibc_find_library(const struct image *image,
                                              const struct loader *loader);
/* Makes `allocator_glibc` read this module's heap. False if the module shows none. */
bool glibc_adopt(const struct image *image, const struct image_module *module);
