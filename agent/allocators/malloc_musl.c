/* musl's malloc has no figures and no trim. A walker lists its blocks. */
#include "agent/allocators/choice.h"

static bool musl_is_active(const struct allocator *self)
{
    (void)self;
    return allocator_exports_with_malloc("__libc_start_main");
}

const struct allocator allocator_libc = {
    .name = "musl",
    .is_active = musl_is_active,
};
