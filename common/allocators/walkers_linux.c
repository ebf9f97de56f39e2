#include "common/allocators/walker.h"

extern const struct walker walker_glibc;
extern const struct walker walker_jemalloc;

const struct walker *const walkers[] = {
    &walker_glibc,
    &walker_jemalloc,
    NULL,
};
