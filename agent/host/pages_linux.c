#include "agent/host/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/host/sandbox.h"
#include "common/os/proc.h"
#include "common/os/system.h"

#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)

void pages_open(struct pages *pages, bool with_swapped)
{
    struct buffer text = {0};
    pages->looks_ahead = false;
    pages->window = (struct range){0};
    pages->with_swapped = with_swapped && !(proc_read(&text, "/proc/meminfo") &&
                                            proc_number(text.data, "SwapTotal") == 0);
    pages->pagemap = pages->with_swapped || !sandbox_allows(USE_MINCORE)
                         ? open(PROC_SELF "/pagemap", O_RDONLY | O_CLOEXEC)
                         : -1;
    buffer_free(&text);
}

void pages_close(struct pages *pages)
{
    if (pages->pagemap >= 0) {
        close(pages->pagemap);
    }
}

static void add_from_pagemap(struct pages *pages, size_t count, uint64_t bits)
{
    uint64_t entries[PAGES_WINDOW];
    off_t at = (off_t)(pages->window.start / system_page_size() * sizeof entries[0]);
    bool known = pread(pages->pagemap, entries, count * sizeof entries[0], at) ==
                 (ssize_t)(count * sizeof entries[0]);
    for (size_t i = 0; i < count; i++) {
        if (!known || (entries[i] & bits) != 0) {
            pages->present[i] = 1;
        }
    }
}

static void load_window(struct pages *pages, uint64_t address, uint64_t end, uint64_t page)
{
    uint64_t start = align_down(address, page);
    size_t count = pages->looks_ahead ? PAGES_WINDOW
                                      : min_u64((align_up(end, page) - start) / page, PAGES_WINDOW);
    pages->window = (struct range){start, start + count * page};
    /* systemd's usual filter for services kills on mincore(). */
    if (!sandbox_allows(USE_MINCORE)) {
        memset(pages->present, 0, count);
        add_from_pagemap(pages, count,
                         PAGEMAP_PRESENT | (pages->with_swapped ? PAGEMAP_SWAPPED : 0));
        return;
    }
    /* A hole in the range stops mincore() part of the way. */
    while (mincore(peek_pointer(start), count * page, pages->present) != 0) {
        if (errno != ENOMEM || count == 1) {
            memset(pages->present, errno != ENOMEM, count);
            return;
        }
        count /= 2;
        pages->window.end = start + count * page;
    }
    if (pages->with_swapped) {
        add_from_pagemap(pages, count, PAGEMAP_SWAPPED);
    }
}

static bool is_present(struct pages *pages, uint64_t address, uint64_t end, uint64_t page)
{
    if (!range_holds(pages->window, address)) {
        load_window(pages, address, end, page);
    }
    return (pages->present[(address - pages->window.start) >> __builtin_ctzll(page)] & 1) != 0;
}

bool pages_next_run(struct pages *pages, struct range *rest, uint64_t limit, struct range *run)
{
    uint64_t page = system_page_size();
    uint64_t at = rest->start;
    while (at < rest->end && !is_present(pages, at, rest->end, page)) {
        at = align_down(at, page) + page;
    }
    run->start = at;
    while (at < rest->end && at - run->start < limit && is_present(pages, at, rest->end, page)) {
        at = align_down(at, page) + page;
    }
    run->end = rest->start = min_u64(at, rest->end);
    return run->start < run->end;
}

uint64_t pages_count_bytes(struct pages *pages, struct range range)
{
    uint64_t bytes = 0;
    struct range run;
    while (pages_next_run(pages, &range, UINT64_MAX, &run)) {
        bytes += run.end - run.start;
    }
    return bytes;
}
