#include "common/heap/rtti.h"

/* Every compiler here follows the Itanium ABI. */
const char *rtti_native_name(const struct image *image, uint64_t vtable)
{
    (void)image;
    (void)vtable;
    return NULL;
}
