#include "common/runtimes/anonymous/parts.h"

struct anonymous_parts anonymous_parts_measure(const struct regions *regions)
{
    (void)regions;
    return (struct anonymous_parts){0};
}
