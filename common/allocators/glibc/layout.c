/* Finds main_arena (struct malloc_state) and mp_ (struct malloc_par) of glibc's malloc/malloc.c,
 * which have no exported symbols, among libc's globals.
 *
 * The arena is recognised by its last bin, which points to itself, and by a ring of arenas that
 * leads back to it. mp_ is recognised by plausible counts of mapped blocks, and by an sbrk_base
 * that points to a first chunk. Each known variant of the two structures is tried in turn.
 */
#include <string.h>

#include "common/allocators/glibc/glibc.h"
#include "common/os/system.h"

/* Offsets from an arena's `top`: last_remainder, the bins, binmap, next, next_free. */
enum {
    LAST_BIN_OFFSET = 16 + (ARENA_BINS - 1) * 16,
    NEXT_OFFSET = LAST_BIN_OFFSET + 32,
    AFTER_NEXT_FREE_OFFSET = NEXT_OFFSET + 16,
    MAX_ARENAS = 1 << 16,
};

/* In glibc's mp_, four ints are followed by mmapped_mem, max_mmapped_mem and sbrk_base. */
enum {
    COUNT_LIMIT_OFFSET = 4,
    MAX_COUNT_OFFSET = 8,
    FIXED_THRESHOLD_OFFSET = 12
};

static const struct parameters_form {
    uint64_t counts_before_bytes;
    uint64_t base_after_bytes;
} forms[] = {
    {16, 16},
    {20, 16}, /* from 2.35 on, an int for huge pages comes first */
    {16, 24}, /* before 2.24 there is one more total */
};

static struct glibc_layout found;
/* Where the main arena will have its top. While that is 0, a new search would find nothing. */
static uint64_t untouched_top;

void glibc_describe(struct glibc_home home)
{
    home.data = (struct range){align_up(home.data.start, 8), align_down(home.data.end, 8)};
    untouched_top = 0;
    found = (struct glibc_layout){
        .home = home,
        .protects_links = home.version != NULL && strverscmp(home.version, "2.32") >= 0,
        .counts_race = home.version != NULL && strverscmp(home.version, "2.19") < 0};
}

uint64_t glibc_next_arena(const struct glibc_layout *layout, uint64_t arena)
{
    uint64_t next = peek_word(arena + layout->top_offset + NEXT_OFFSET);
    /* Every other arena follows the header of its first heap, which points back to it. */
    bool plausible = next == layout->main_arena ||
                     (next % 8 == 0 && next % 4096 <= 64 && peek_is_readable(next) &&
                      peek_word(align_down(next, 4096)) == next);
    return plausible ? next : 0;
}

static bool ring_closes(const struct glibc_layout *layout)
{
    uint64_t arena = layout->main_arena;
    for (size_t i = 0; i < MAX_ARENAS && arena != 0; i++) {
        arena = glibc_next_arena(layout, arena);
        if (arena == layout->main_arena) {
            return true;
        }
    }
    return false;
}

static bool find_main_arena(struct glibc_layout *layout)
{
    /* With have_fastchunks, without it, and without fast bins. */
    static const uint64_t top_offsets[] = {96, 88, 8};
    for (uint64_t top = layout->home.data.start + top_offsets[0];
         top + AFTER_NEXT_FREE_OFFSET + 24 <= layout->home.data.end; top += 8) {
        /* The last bin is never used, so it always points to itself. */
        uint64_t bin = top + LAST_BIN_OFFSET;
        for (size_t i = 0; i < COUNT_OF(top_offsets) && peek_word(bin) == bin - 16 &&
                           peek_word(bin + 8) == bin - 16;
             i++) {
            layout->top_offset = top_offsets[i];
            layout->main_arena = top - top_offsets[i];
            if (ring_closes(layout)) {
                /* A count of attached threads, where there is one, comes before the size. */
                uint64_t word = peek_word(top + AFTER_NEXT_FREE_OFFSET);
                bool is_size =
                    word >= 64 * KIB && word <= peek_word(top + AFTER_NEXT_FREE_OFFSET + 8);
                layout->system_offset =
                    layout->top_offset + AFTER_NEXT_FREE_OFFSET + (is_size ? 0 : 8);
                layout->arena_bytes = layout->system_offset + 16;
                layout->has_fast_bins = layout->top_offset > 8;
                layout->mapped_tail_bytes = layout->has_fast_bins ? 0 : CHUNK_HEADER_BYTES;
                return true;
            }
        }
    }
    return false;
}

static bool has_plausible_counts(const struct glibc_layout *layout, uint64_t counts, uint64_t bytes)
{
    /* Threads change these without a lock, so a maximum may lag a little. */
    enum {
        LAG = 16,
        DEFAULT_COUNT_LIMIT = 65536 /* to change it also fixes the threshold */
    };
    bool drifts = layout->mapped_tail_bytes != 0;
    uint64_t unit = drifts ? layout->mapped_tail_bytes : system_page_size();
    uint32_t fixed_threshold = peek_int(counts + FIXED_THRESHOLD_OFFSET);
    uint64_t count = peek_int(counts);
    uint64_t max_count = peek_int(counts + MAX_COUNT_OFFSET);
    if (fixed_threshold > 1 ||
        (peek_int(counts + COUNT_LIMIT_OFFSET) != DEFAULT_COUNT_LIMIT && fixed_threshold != 1) ||
        max_count > INT32_MAX || peek_word(bytes) % unit != 0 || peek_word(bytes + 8) % unit != 0) {
        return false;
    }
    /* Lost changes add up, and can take a total below zero. */
    return layout->counts_race ||
           (count <= max_count + LAG &&
            ((count == 0) == (peek_word(bytes) == 0) || (drifts && count == 0)) &&
            (max_count == 0) == (peek_word(bytes + 8) == 0));
}

static bool is_plausible_base(const struct glibc_layout *layout, uint64_t base, uint64_t bytes)
{
    uint64_t max_system_bytes = peek_word(layout->main_arena + layout->system_offset + 8);
    if (max_system_bytes == 0) {
        /* Every block so far has a mapping of its own. */
        return base == 0 && peek_word(bytes) > 0;
    }
    uint64_t first = align_up(base, CHUNK_HEADER_BYTES);
    return !range_holds(layout->home.data, base) && peek_is_readable(first + 8) &&
           (chunk_head(first) & CHUNK_FLAGS) == CHUNK_PREVIOUS_IN_USE &&
           chunk_size(first) <= max_system_bytes;
}

static bool find_parameters(struct glibc_layout *layout)
{
    const struct parameters_form *end = forms + COUNT_OF(forms);
    for (const struct parameters_form *form = layout->counts_race ? end - 1 : forms; form < end;
         form++) {
        for (uint64_t bytes = layout->home.data.start + 24;
             bytes + form->base_after_bytes + 8 <= layout->home.data.end; bytes += 8) {
            uint64_t counts = bytes - form->counts_before_bytes;
            uint64_t base = bytes + form->base_after_bytes;
            if (base - layout->main_arena >= layout->arena_bytes &&
                has_plausible_counts(layout, counts, bytes) &&
                is_plausible_base(layout, peek_word(base), bytes)) {
                layout->parameters = (struct range){counts, base + 8};
                layout->mapped_bytes = bytes;
                return true;
            }
        }
    }
    return false;
}

/* Until the first malloc(), the main arena's bins are zeros, and it is its own next arena. */
bool glibc_is_untouched(void)
{
    struct range data = found.home.data;
    for (uint64_t next = data.start + NEXT_OFFSET; next + 8 <= data.end; next += 8) {
        uint64_t top = next - NEXT_OFFSET;
        if (top - peek_word(next) <= 96 && peek_word(top) == 0 &&
            peek_word(top + LAST_BIN_OFFSET) == 0) {
            untouched_top = top;
            return true;
        }
    }
    return false;
}

const struct glibc_layout *glibc_layout(struct error *err)
{
    /* While the main arena is empty, the form from before 2.24 passes for a later one. */
    if (found.parameters.start != 0 && glibc_first_chunk(&found) == 0 &&
        peek_word(found.main_arena + found.system_offset) != 0) {
        find_parameters(&found);
    }
    bool stays_untouched = untouched_top != 0 && peek_word(untouched_top) == 0;
    if (found.parameters.start != 0 ||
        (!stays_untouched && find_main_arena(&found) && find_parameters(&found))) {
        return &found;
    }
    if (stays_untouched || glibc_is_untouched()) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the process has not called glibc's malloc, so it has no such heap");
        error_hint(err, "maps and native_stats show the kernel's figures");
        return NULL;
    }
    error_set(err, ERROR_UNSUPPORTED,
              "the heap of glibc%s%s has a layout that hpcmd does not know, or its first chunk is "
              "damaged",
              found.home.version != NULL ? " " : "",
              found.home.version != NULL ? found.home.version : "");
    error_hint(err, "try a newer hpcmd; native_stats shows the kernel's figures");
    return NULL;
}

uint64_t glibc_mapped_blocks(const struct glibc_layout *layout)
{
    return peek_int(layout->parameters.start);
}

uint64_t glibc_mapped_bytes(const struct glibc_layout *layout)
{
    return glibc_mapped_blocks(layout) == 0 ? 0 : peek_word(layout->mapped_bytes);
}

bool glibc_counts_may_be_wrong(const struct glibc_layout *layout)
{
    return layout->counts_race && peek_int(layout->parameters.start + MAX_COUNT_OFFSET) > 0;
}

uint64_t glibc_first_chunk(const struct glibc_layout *layout)
{
    return peek_word(layout->parameters.end - 8);
}
