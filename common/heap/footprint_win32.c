#include "common/heap/footprint.h"

/* native_stats divides the heaps here, and they have no walkers beside them. */
bool footprints_measure(const struct heap *heap, struct footprints *footprints)
{
    (void)heap;
    *footprints = (struct footprints){.beside_bytes = FIGURE_UNKNOWN};
    return true;
}
