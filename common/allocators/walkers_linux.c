#include "common/allocators/walker.h"

extern const struct walker walker_glibc;
extern const struct walker walker_jemalloc;
extern const struct walker walker_mimalloc;
extern const struct walker walker_tcmalloc;
extern const struct walker walker_google_tcmalloc;
extern const struct walker walker_mallocng;

const struct walker *const walkers[] = {
    &walker_glibc,
    &walker_jemalloc,
    &walker_mimalloc,
    &walker_tcmalloc,
    &walker_google_tcmalloc,
    &walker_mallocng,
    NULL,
};
