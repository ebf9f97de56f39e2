#include "cli/memory/huge_pages.h"

#include <sys/mman.h>

#include "common/array.h"
#include "common/units.h"

#define HUGE_PAGE_BYTES (2 * MIB)

enum {
    /* MADV_COLLAPSE, which Linux has had since 6.1, and older C libraries do not name. */
    ADVICE_COLLAPSE = 25
};

void huge_pages_advise(void *block, size_t size, bool is_filled)
{
    size_t skipped = align_up((uintptr_t)block, HUGE_PAGE_BYTES) - (uintptr_t)block;
    if (size >= skipped + HUGE_PAGE_BYTES) {
        madvise((char *)block + skipped, align_down(size - skipped, HUGE_PAGE_BYTES),
                is_filled ? ADVICE_COLLAPSE : MADV_HUGEPAGE);
    }
}
