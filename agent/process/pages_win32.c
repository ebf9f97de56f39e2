/* Windows does not tell a page that was never written to from one in the page file, so every
 * committed page may hold something.
 */
#include "common/heap/pages.h"

#include <windows.h>

#include "common/array.h"

void pages_open(struct pages *pages, bool with_swapped)
{
    pages->with_swapped = with_swapped;
    pages->window = (struct range){0};
}

void pages_close(struct pages *pages)
{
    (void)pages;
}

/* The window is one region, and present[0] says whether that is committed. */
static bool is_present(struct pages *pages, uint64_t address)
{
    if (!range_holds(pages->window, address)) {
        MEMORY_BASIC_INFORMATION region = {0};
        bool is_known = VirtualQuery(peek_pointer(address), &region, sizeof region) != 0;
        pages->window = (struct range){
            address, is_known ? (uintptr_t)region.BaseAddress + region.RegionSize : UINT64_MAX};
        pages->present[0] = region.State == MEM_COMMIT;
    }
    return pages->present[0] != 0;
}

bool pages_next_run(struct pages *pages, struct range *rest, uint64_t limit, struct range *run)
{
    while (rest->start < rest->end && !is_present(pages, rest->start)) {
        rest->start = min_u64(pages->window.end, rest->end);
    }
    uint64_t room =
        rest->start < rest->end ? min_u64(pages->window.end, rest->end) - rest->start : 0;
    *run = (struct range){rest->start, rest->start + min_u64(room, limit)};
    rest->start = run->end;
    return run->start < run->end;
}
