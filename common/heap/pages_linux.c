#include "common/heap/pages.h"

#include "common/os/system.h"

static bool is_present(struct pages *pages, uint64_t address, uint64_t end, uint64_t page)
{
    if (!range_holds(pages->window, address)) {
        pages_load_window(pages, address, end);
    }
    uint64_t index = (address - pages->window.start) >> __builtin_ctzll(page);
    return index < PAGES_WINDOW && (pages->present[index] & 1) != 0;
}

bool pages_next_run(struct pages *pages, struct range *rest, uint64_t limit, struct range *run)
{
    uint64_t page = system_page_size();
    uint64_t at = rest->start;
    while (at < rest->end && !is_present(pages, at, rest->end, page)) {
        bool is_in_tail = at - pages->window.start >= PAGES_WINDOW * page;
        at = is_in_tail ? pages->window.end : align_down(at, page) + page;
    }
    run->start = at;
    while (at < rest->end && at - run->start < limit && is_present(pages, at, rest->end, page)) {
        at = align_down(at, page) + page;
    }
    run->end = rest->start = min_u64(at, rest->end);
    return run->start < run->end;
}
