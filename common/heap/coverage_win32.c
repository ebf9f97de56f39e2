#include "common/heap/coverage.h"

void coverage_find(struct coverage *coverage, const struct image *image, const root_list *roots,
                   const range_list *tracked, uint64_t listed_bytes)
{
    (void)image;
    (void)roots;
    (void)tracked;
    (void)listed_bytes;
    coverage->unexamined_bytes = FIGURE_UNKNOWN;
}
