#include "common/heap/coverage.h"

uint64_t coverage_count_unexamined(const struct image *image, const root_list *roots,
                                   const range_list *tracked)
{
    (void)image;
    (void)roots;
    (void)tracked;
    return FIGURE_UNKNOWN;
}

void coverage_find_others(struct coverage *coverage, const struct image *image)
{
    (void)coverage;
    (void)image;
}

const struct image_module *coverage_find_serving(const struct image *image)
{
    (void)image;
    return NULL;
}

void coverage_check_serving(struct coverage *coverage, const struct image *image,
                            struct block_index *index)
{
    (void)coverage;
    (void)image;
    (void)index;
}
