/* glibc's malloc in a source: in libc.so, or inside a static program. */
#pragma once

#include "common/allocators/glibc/glibc.h"
#include "common/heap/modules.h"

extern const struct allocator allocator_glibc;

/* NULL if no shared glibc is loaded. */
const struct image_module *glibc_find_library(const struct image *image,
                                              const struct loader *loader);
