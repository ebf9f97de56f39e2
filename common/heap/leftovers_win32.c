#include "common/heap/leftovers.h"

/* The layouts of this loader's blocks are not known, so all their words count. */
bool leftovers_find(const struct image *image, struct block_index *index, partial_list *found,
                    struct error *err)
{
    (void)image;
    (void)index;
    (void)found;
    (void)err;
    return true;
}
