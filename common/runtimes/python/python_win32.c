/* The layouts of Python's builds for Windows are not known. */
#include "common/runtimes/python/python.h"

void python_find_heaps(struct coverage *coverage, const struct image *image)
{
    (void)coverage;
    (void)image;
}

const struct walker *python_walker(const char *allocator)
{
    (void)allocator;
    return NULL;
}

bool python_read_objects(struct heap *heap, struct error *err)
{
    (void)heap;
    (void)err;
    return true;
}
