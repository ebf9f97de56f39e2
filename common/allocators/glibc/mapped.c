/* Finds the blocks that glibc has mapped one by one.
 *
 * glibc keeps no list of them, only their number and their total size. So the pages of anonymous
 * memory outside the arenas are tried for a chunk header with IS_MMAPPED, until the blocks found
 * make up that total. If they do not, a second pass also looks for aligned blocks that realloc()
 * has moved, and a third accepts blocks below the default mmap threshold.
 */
#include "common/allocators/glibc/glibc.h"
#include "common/heap/pages.h"
#include "common/os/system.h"

/* glibc's default threshold. Other data is far likelier to resemble a smaller chunk. */
#define USUAL_MIN_BYTES (128 * KIB)
#define MAX_ALIGNMENT (64 * MIB)

/* glibc updates its total a moment after it maps a block, and without a lock. A block that is not
 * yet counted can thus make up the total early, so the search goes on for this many more pages. */
enum {
    GRACE_PAGES = 4096,
    GRACE_PAGES_AFTER_RACES = 65536
};

struct search {
    const struct glibc_layout *layout;
    const range_list *skipped;
    mapped_list *found;
    bool takes_small;
    bool tries_every_page;
    uint64_t grace_pages;
    uint64_t missing_bytes;
    uint64_t max_bytes;
    struct pages pages;
    struct peek_pipe pipe;
    bool failed;
};

/* The first word of a header. From 2.43 on, its lowest bit marks reserved huge pages. */
static uint64_t lead_of(const struct search *search, const uint64_t *header)
{
    return search->layout->mapped_tail_bytes != 0 ? align_down(header[0], 2) : header[0];
}

/* The bytes from this header to the end of its mapping, if it is that of a mapped chunk. */
static uint64_t extent_of(const struct search *search, const uint64_t *header)
{
    return header[1] - CHUNK_MAPPED + search->layout->mapped_tail_bytes;
}

/* The bytes that are mapped for the chunk `lead` bytes into `base`, or 0 if there is none. */
static uint64_t mapped_size(const struct search *search, uint64_t base, uint64_t lead, uint64_t end)
{
    uint64_t header[2];
    if (!peek_pipe_read(&search->pipe, base + lead, header, sizeof header) ||
        lead_of(search, header) != lead || (header[1] & 15) != CHUNK_MAPPED) {
        return 0;
    }
    uint64_t size = lead + extent_of(search, header);
    return size > lead && size % system_page_size() == 0 && size <= end - base &&
                   size <= search->max_bytes
               ? size
               : 0;
}

static bool read_at(const struct search *search, uint64_t base, uint64_t lead, uint64_t end,
                    struct mapped_block *block)
{
    uint64_t size = mapped_size(search, base, lead, end);
    *block = (struct mapped_block){{base, base + size},
                                   base + lead + CHUNK_HEADER_BYTES,
                                   mapped_usable_bytes(search->layout, size - lead)};
    return size != 0;
}

/* memalign() leaves the first header, which says `first_size`, and writes another before the
 * aligned address. Only that one follows a realloc(). */
static bool read_aligned(struct search *search, uint64_t base, uint64_t first_size, uint64_t end,
                         struct mapped_block *block)
{
    /* Before 2.43 it skips a whole chunk at least. */
    uint64_t min_lead =
        search->layout->mapped_tail_bytes != 0 ? CHUNK_HEADER_BYTES : CHUNK_MIN_BYTES;
    for (uint64_t alignment = CHUNK_MIN_BYTES; alignment < first_size; alignment *= 2) {
        uint64_t lead =
            align_up(base + CHUNK_HEADER_BYTES + min_lead, alignment) - CHUNK_HEADER_BYTES - base;
        if (lead >= end - base) {
            break;
        }
        if (read_at(search, base, lead, end, block)) {
            return true;
        }
    }
    /* A realloc() that moves the mapping keeps no alignment beyond that of a page. */
    struct range rest = {base, base + min_u64(min_u64(first_size, end - base), MAX_ALIGNMENT)};
    struct range page;
    while (search->tries_every_page && pages_next_run(&search->pages, &rest, 1, &page)) {
        if (read_at(search, base, page.start + system_page_size() - CHUNK_HEADER_BYTES - base, end,
                    block)) {
            return true;
        }
    }
    return false;
}

static bool read_block(struct search *search, uint64_t base, uint64_t end,
                       struct mapped_block *block)
{
    uint64_t header[2];
    if (!peek_pipe_read(&search->pipe, base, header, sizeof header) ||
        lead_of(search, header) != 0 || extent_of(search, header) % system_page_size() != 0) {
        return false;
    }
    return read_aligned(search, base, extent_of(search, header), end, block) ||
           (read_at(search, base, 0, end, block) &&
            (block->owned.end - base >= USUAL_MIN_BYTES ||
             (search->takes_small && search->missing_bytes > 0)));
}

static void search_range(struct search *search, struct range rest)
{
    uint64_t end = rest.end;
    struct range page;
    while (search->grace_pages > 0 && pages_next_run(&search->pages, &rest, 1, &page)) {
        search->grace_pages -= search->missing_bytes == 0 ? 1 : 0;
        size_t rank = ARRAY_RANK(search->skipped, page.start);
        if (rank > 0 && page.start < search->skipped->items[rank - 1].end) {
            rest.start = align_up(search->skipped->items[rank - 1].end, system_page_size());
            continue;
        }
        uint64_t limit =
            rank < search->skipped->count ? min_u64(end, search->skipped->items[rank].start) : end;
        struct mapped_block block;
        if (read_block(search, page.start, limit, &block)) {
            search->failed = search->failed || !ARRAY_PUSH(search->found, block);
            search->missing_bytes -=
                min_u64(search->missing_bytes, block.owned.end - block.owned.start);
            if (search->layout->mapped_tail_bytes != 0 &&
                search->found->count >= glibc_mapped_blocks(search->layout)) {
                search->missing_bytes = 0; /* the rest is the drift of glibc's total */
            }
            rest.start = block.owned.end;
        }
    }
}

/* Searches from the top, where mmap() places blocks; a JVM's large heap lies far below. */
static void search_all(struct search *search, const struct maps *maps)
{
    search->found->count = 0;
    search->missing_bytes = glibc_mapped_bytes(search->layout);
    search->grace_pages = GRACE_PAGES;
    if (glibc_counts_may_be_wrong(search->layout)) {
        search->missing_bytes = search->missing_bytes > 0 ? search->missing_bytes : 1;
        search->grace_pages = GRACE_PAGES_AFTER_RACES;
    }
    struct range run = {0};
    for (size_t i = maps->list.count; i > 0; i--) {
        const struct mapping *mapping = &maps->list.items[i - 1];
        /* madvise() and mprotect() split a block into several mappings. */
        if (mapping_is_anonymous(mapping) && mapping->end == run.start) {
            run.start = mapping->start;
        } else if (mapping_is_anonymous(mapping)) {
            search_range(search, run);
            run = (struct range){mapping->start, mapping->end};
        }
        if (mapping_is_anonymous(mapping) && !mapping->readable &&
            mapping->end - mapping->start > GIB) {
            search_range(search, (struct range){mapping->end, run.end});
            run = (struct range){0};
        }
    }
    search_range(search, run);
}

static uint64_t sum_bytes(const mapped_list *found)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < found->count; i++) {
        bytes += found->items[i].owned.end - found->items[i].owned.start;
    }
    return bytes;
}

static bool matches_counts(const struct glibc_layout *layout, const mapped_list *found)
{
    uint64_t bytes = sum_bytes(found);
    uint64_t counted = glibc_mapped_bytes(layout);
    return found->count == glibc_mapped_blocks(layout) &&
           (bytes == counted || (bytes < counted && layout->mapped_tail_bytes != 0));
}

bool mapped_find(const struct glibc_layout *layout, const struct maps *maps,
                 const range_list *skipped, mapped_list *found, struct error *err)
{
    struct search search = {
        .layout = layout,
        .skipped = skipped,
        .found = found,
        .max_bytes = glibc_counts_may_be_wrong(layout) ? UINT64_MAX : glibc_mapped_bytes(layout)};
    if (search.max_bytes == 0) {
        return true;
    }
    if (!peek_pipe_open(&search.pipe, err)) {
        return false;
    }
    pages_open(&search.pages, true);
    search_all(&search, maps);
    if (!matches_counts(layout, found)) {
        search.tries_every_page = true;
        search_all(&search, maps);
    }
    if (search.missing_bytes > 0) {
        search.takes_small = true;
        search_all(&search, maps);
    }
    pages_close(&search.pages);
    peek_pipe_close(&search.pipe);
    return !search.failed || error_no_memory(err);
}

bool mapped_is_complete(const struct glibc_layout *layout, const mapped_list *found)
{
    return glibc_counts_may_be_wrong(layout) || matches_counts(layout, found);
}

uint64_t mapped_total_bytes(const struct glibc_layout *layout, const mapped_list *found)
{
    return mapped_is_complete(layout, found) ? sum_bytes(found) : glibc_mapped_bytes(layout);
}

uint64_t mapped_usable_bytes(const struct glibc_layout *layout, uint64_t bytes)
{
    /* With a tail, a block reaches into it as any other does into the next chunk. */
    return bytes - CHUNK_HEADER_BYTES - (layout->mapped_tail_bytes != 0 ? CHUNK_SLACK_BYTES : 0);
}
