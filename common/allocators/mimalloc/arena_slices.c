/* Reads the bitmaps of mi_arena_t in mimalloc 3, as in its arena.c and bitmap.h.
 *
 * The arena points to four bitmaps that lie one after the other behind it: of the slices that are
 * free, committed, dirty, and due for a purge. Each starts with its count of chunks, and ends with
 * those chunks.
 */
#include <string.h>

#include "common/allocators/mimalloc/walk.h"
#include "common/os/proc.h"
#include "common/os/subject.h"

enum {
    CHUNK_BYTES = 64,
    CHUNK_SLICES = 512,
    BITMAP_HEAD_BYTES = 2 * CHUNK_BYTES, /* of all but the first */
    FIRST_POINTER = 48,
    LAST_POINTER = 160,
    HUGE_PAGE_SLICES = 32
};

struct bitmaps {
    uint64_t free;
    uint64_t due;
};

static bool find_bitmaps(const struct mi_walk *walk, struct range arena, struct bitmaps *found)
{
    uint64_t chunks =
        align_up((arena.end - arena.start) / MI_SLICE_BYTES, CHUNK_SLICES) / CHUNK_SLICES;
    uint64_t bytes = BITMAP_HEAD_BYTES + chunks * CHUNK_BYTES;
    if (!mi_can_read(walk->image, arena.start, MI_SLICE_BYTES)) {
        return false;
    }
    for (uint64_t at = arena.start + FIRST_POINTER; at <= arena.start + LAST_POINTER;
         at += MI_WORD) {
        uint64_t free = peek_word(at);
        uint64_t committed = peek_word(at + MI_WORD);
        uint64_t due = peek_word(at + 3 * (uint64_t)MI_WORD);
        if (range_holds(arena, free) && range_holds(arena, due) && committed >= free + bytes &&
            committed < due && due - committed == 2 * bytes &&
            mi_can_read(walk->image, free, due + bytes - free) && due % MI_WORD == 0 &&
            peek_word(free) == chunks && peek_word(due) == chunks) {
            *found = (struct bitmaps){committed - chunks * CHUNK_BYTES, due + BITMAP_HEAD_BYTES};
            return true;
        }
    }
    return false;
}

static bool has_huge_pages(void)
{
    struct buffer mode = {0};
    bool has = proc_read(&mode, "/sys/kernel/mm/transparent_hugepage/enabled") &&
               strstr(buffer_text(&mode), "[never]") == NULL;
    buffer_free(&mode);
    return has;
}

/* Since 3.2 a purge may take only aligned groups of slices, so as to split no huge page. That was
 * the default until 3.3.2, which also brought the option `arena_is_numa_local`. Returns 0 if it is
 * not known: a core does not say whether its machine had huge pages. */
static uint64_t slices_in_group(const struct mi_walk *walk)
{
    int64_t min_kib = 0;
    int64_t huge_pages = 0;
    if (!mi_read_option(walk, "minimal_purge_size", &min_kib)) {
        return 1;
    }
    if (min_kib > 0) {
        return min_u64(((uint64_t)min_kib + 63) / 64, 64);
    }
    mi_read_option(walk, "allow_thp", &huge_pages);
    int64_t ignored = 0;
    bool is_default = !mi_read_option(walk, "arena_is_numa_local", &ignored);
    bool spares = huge_pages == 2 || (huge_pages != 0 && is_default);
    if (spares && subject_is_core()) {
        return 0;
    }
    return spares && has_huge_pages() ? HUGE_PAGE_SLICES : 1;
}

static uint64_t whole_groups(uint64_t bits, uint64_t group)
{
    uint64_t whole = 0;
    for (uint64_t shift = 0; bits != 0 && shift + group <= 64; shift += group) {
        uint64_t mask = UINT64_MAX >> (64 - group) << shift;
        whole |= (bits & mask) == mask ? mask : 0;
    }
    return whole;
}

static void add_slices(struct mi_walk *walk, range_list *list, uint64_t start, uint64_t bits)
{
    for (; bits != 0; bits &= bits - 1) {
        uint64_t slice = start + (uint64_t)__builtin_ctzll(bits) * MI_SLICE_BYTES;
        if (list->count > 0 && list->items[list->count - 1].end == slice) {
            list->items[list->count - 1].end += MI_SLICE_BYTES;
        } else if (!ARRAY_PUSH(list, (struct range){slice, slice + MI_SLICE_BYTES})) {
            walk->out_of_memory = true;
        }
    }
}

void mi_read_free_slices(struct mi_walk *walk, struct range arena)
{
    struct bitmaps bitmaps;
    uint64_t group = slices_in_group(walk);
    if (group == 0 || !find_bitmaps(walk, arena, &bitmaps)) {
        walk->lacks_free_slices = true;
        return;
    }
    uint64_t words = ((arena.end - arena.start) / MI_SLICE_BYTES + 63) / 64;
    for (uint64_t i = 0; i < words; i++) {
        uint64_t free = peek_word(bitmaps.free + i * MI_WORD);
        uint64_t purged = free & whole_groups(peek_word(bitmaps.due + i * MI_WORD), group);
        uint64_t start = arena.start + i * 64 * MI_SLICE_BYTES;
        add_slices(walk, &walk->purged, start, purged);
        add_slices(walk, &walk->kept, start, free & ~purged);
    }
}
