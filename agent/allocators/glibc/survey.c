/* Which resident pages are free, and which of those a trim would give back.
 *
 * A trim first merges the fast chunks with their free neighbours, so what counts is each run of
 * adjoining free chunks. Every chunk flips a bit at its start and one at its end; where two
 * adjoin, the flips cancel. Only that is done under an arena's lock.
 */
#include <unistd.h>

#include "agent/allocators/glibc/glibc.h"
#include "agent/host/pages.h"
#include "common/id_map.h"
#include "common/os/system.h"

enum {
    WINDOW_SHIFT = 24,
    WINDOW_WORDS = 1 << (WINDOW_SHIFT - CHUNK_SHIFT - 6),
    FREE_HEADER_BYTES = 48, /* a trim keeps a free chunk's size and links */
};

struct window {
    uint64_t start;
    uint64_t *bits;
    /* Reading all of a small heap's window would take longer than the rest of its survey. */
    uint64_t first_word;
    uint64_t last_word;
};

struct surveyor {
    const struct maps *maps;
    struct heap_survey *survey;
    ARRAY(struct window) windows;
    struct id_map by_start;
    struct id_map top_ends; /* to the arena's number plus one */
    struct pages pages;
    bool failed;
};

static void flip(struct surveyor *surveyor, uint64_t address)
{
    uint64_t *position = id_map_slot(&surveyor->by_start, (address >> WINDOW_SHIFT) + 1);
    if (position != NULL && *position == 0) {
        struct window window = {address >> WINDOW_SHIFT << WINDOW_SHIFT,
                                memory_alloc(WINDOW_WORDS * sizeof(uint64_t)), WINDOW_WORDS, 0};
        if (window.bits != NULL && ARRAY_PUSH(&surveyor->windows, window)) {
            *position = surveyor->windows.count;
        } else {
            memory_free(window.bits);
        }
    }
    if (position == NULL || *position == 0) {
        surveyor->failed = true;
        return;
    }
    uint64_t bit = address >> CHUNK_SHIFT;
    uint64_t word = bit / 64 % WINDOW_WORDS;
    struct window *window = &surveyor->windows.items[*position - 1];
    window->bits[word] ^= UINT64_C(1) << bit % 64;
    window->first_word = min_u64(window->first_word, word);
    window->last_word = max_u64(window->last_word, word);
}

static void mark_chunk(void *context, uint64_t chunk, uint64_t size, bool fast)
{
    (void)fast;
    struct surveyor *surveyor = context;
    flip(surveyor, chunk);
    flip(surveyor, chunk + size);
    surveyor->survey->free_bytes += size;
}

static void add_area(struct surveyor *surveyor, struct range range, uint64_t arena)
{
    uint64_t page = system_page_size();
    struct heap_area area = {{align_down(range.start, page), align_up(range.end, page)}, arena};
    surveyor->failed = surveyor->failed || !ARRAY_PUSH(&surveyor->survey->areas, area);
}

/* Finding every segment would take a walk of all chunks under the lock. */
static void add_scattered(struct surveyor *surveyor, const struct arena *arena)
{
    const struct mapping *first = maps_find(surveyor->maps, glibc_first_chunk(arena->layout));
    const struct mapping *last = maps_find(surveyor->maps, arena->top);
    if (first != NULL) {
        add_area(surveyor, (struct range){glibc_first_chunk(arena->layout), first->end}, 0);
    }
    if (last != NULL && last != first) {
        add_area(surveyor,
                 (struct range){
                     max_u64(last->start, arena->top - min_u64(arena->top, arena->system_bytes)),
                     arena->top + chunk_size(arena->top)},
                 0);
    }
    surveyor->survey->note = "the main arena is not contiguous, so the line between the heap and "
                             "other anonymous memory is approximate";
}

static bool mark_arena(const struct arena *arena, void *context, struct error *err)
{
    struct surveyor *surveyor = context;
    surveyor->survey->arenas++;
    surveyor->survey->system_bytes += arena->system_bytes;
    if (arena->top == 0) {
        return true;
    }
    if (!bins_each(arena, mark_chunk, surveyor, err)) {
        return false;
    }
    mark_chunk(surveyor, arena->top, chunk_size(arena->top), false);
    uint64_t *top = id_map_slot(&surveyor->top_ends, arena->top + chunk_size(arena->top));
    if (top != NULL) {
        *top = arena->number + 1;
    }
    for (size_t i = 0; i < arena->heaps.count; i++) {
        add_area(
            surveyor,
            (struct range){arena->heaps.items[i].range.start, arena->heaps.items[i].writable_end},
            arena->number);
    }
    if (arena->scattered && surveyor->maps != NULL) {
        add_scattered(surveyor, arena);
    }
    return (top != NULL && !surveyor->failed) || error_no_memory(err);
}

static void count_run(struct surveyor *surveyor, struct range run)
{
    struct heap_survey *survey = surveyor->survey;
    uint64_t page = system_page_size();
    uint64_t top = id_map_get(&surveyor->top_ends, run.end);
    struct range whole = {align_up(run.start + FREE_HEADER_BYTES, page), align_down(run.end, page)};
    if (whole.start >= whole.end) {
        whole = (struct range){run.end, run.end};
    }
    survey->pinned_bytes +=
        pages_count_bytes(&surveyor->pages, (struct range){run.start, whole.start});
    uint64_t resident = pages_count_bytes(&surveyor->pages, whole);
    survey->pinned_bytes += pages_count_bytes(&surveyor->pages, (struct range){whole.end, run.end});
    /* Of the tops, a trim lowers only the main arena's, and only if it ends at the program break.
     */
    if (top > 1 || (top == 1 && run.end != (uintptr_t)sbrk(0))) {
        survey->top_bytes += resident;
    } else if (resident > 0) {
        size_t rank = ARRAY_RANK(&survey->areas, run.start);
        survey->reclaimable_bytes += resident;
        survey->secondary_reclaimable_bytes +=
            rank > 0 && range_holds(survey->areas.items[rank - 1].range, run.start) &&
                    survey->areas.items[rank - 1].arena > 0
                ? resident
                : 0;
    }
}

static void count_runs(struct surveyor *surveyor)
{
    ARRAY_SORT(&surveyor->windows, array_compare_keys);
    uint64_t start = 0;
    for (size_t i = 0; i < surveyor->windows.count; i++) {
        const struct window *window = &surveyor->windows.items[i];
        for (uint64_t word = window->first_word; word <= window->last_word; word++) {
            for (uint64_t bits = window->bits[word]; bits != 0; bits &= bits - 1) {
                uint64_t address =
                    window->start + ((word * 64 + (uint64_t)__builtin_ctzll(bits)) << CHUNK_SHIFT);
                if (start != 0) {
                    count_run(surveyor, (struct range){start, address});
                }
                start = start != 0 ? 0 : address;
            }
        }
    }
}

static bool add_mapped(struct surveyor *surveyor, struct error *err)
{
    const struct glibc_layout *layout = glibc_layout(err);
    struct heap_survey *survey = surveyor->survey;
    range_list skipped = {0};
    mapped_list found = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < survey->areas.count; i++) {
        ok = ARRAY_PUSH(&skipped, survey->areas.items[i].range) || error_no_memory(err);
    }
    ok = ok &&
         (surveyor->maps == NULL || mapped_find(layout, surveyor->maps, &skipped, &found, err));
    survey->system_bytes += mapped_total_bytes(layout, &found);
    for (size_t i = 0; i < found.count; i++) {
        add_area(surveyor, found.items[i].owned, AREA_OF_ONE_BLOCK);
    }
    if (surveyor->maps != NULL && !mapped_is_complete(layout, &found)) {
        survey->note = "mapped blocks were changing while they were sought, so some may count as "
                       "other anonymous memory";
    }
    ARRAY_SORT(&survey->areas, array_compare_keys);
    ARRAY_FREE(&skipped);
    ARRAY_FREE(&found);
    return ok && (!surveyor->failed || error_no_memory(err));
}

bool glibc_survey(const struct maps *maps, struct heap_survey *survey, struct error *err)
{
    struct surveyor surveyor = {.maps = maps, .survey = survey};
    bool ok = arena_each(true, mark_arena, &surveyor, err);
    if (ok) {
        ARRAY_SORT(&survey->areas, array_compare_keys);
        pages_open(&surveyor.pages, maps == NULL);
        surveyor.pages.looks_ahead = true;
        count_runs(&surveyor);
        pages_close(&surveyor.pages);
    }
    for (size_t i = 0; i < surveyor.windows.count; i++) {
        memory_free(surveyor.windows.items[i].bits);
    }
    ARRAY_FREE(&surveyor.windows);
    id_map_free(&surveyor.by_start);
    id_map_free(&surveyor.top_ends);
    return ok && add_mapped(&surveyor, err);
}
