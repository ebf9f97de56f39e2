/* Which of the allocators that the agent knows are in its process. */
#pragma once

#include "common/allocators/allocator.h"

enum {
    JEMALLOC_PREFIXES = 3
};

/* The copy of jemalloc whose functions have this one of the usual prefixes. */
const struct allocator *allocator_jemalloc(size_t prefix);
extern const struct allocator allocator_tcmalloc;
extern const struct allocator allocator_mimalloc;

/* Once, on a thread of the host. */
void allocator_prepare(void);
/* For `is_active`: whether the module that defines malloc() exports this function too. */
bool allocator_exports_with_malloc(const char *function);
