#include "common/allocators/glibc/free_set.h"

#include <string.h>

enum {
    GRANULE_SHIFT = 4,
    WINDOW_SHIFT = 18,
    WINDOW_BYTES = 1 << WINDOW_SHIFT,
    WINDOW_WORDS = 1 << (WINDOW_SHIFT - GRANULE_SHIFT - 6)
};

/* `windows` maps a window's number plus one to the index of its first word plus one. A window that
 * one chunk covers whole needs no words, and maps to this. */
#define WINDOW_FULL UINT64_MAX

static uint64_t set_bits(uint64_t *words, uint64_t first, uint64_t end)
{
    uint64_t fresh = 0;
    for (uint64_t bit = first, next = 0; bit < end; bit = next) {
        next = min_u64(align_down(bit, 64) + 64, end);
        uint64_t mask = UINT64_MAX >> (64 - (next - bit)) << bit % 64;
        uint64_t known = words[bit / 64] & mask;
        fresh += next - bit - (known != 0 ? (uint64_t)__builtin_popcountll(known) : 0);
        words[bit / 64] |= mask;
    }
    return fresh;
}

static uint64_t add_in_window(struct free_set *set, uint64_t start, uint64_t bytes)
{
    uint64_t *place = id_map_slot(&set->windows, (start >> WINDOW_SHIFT) + 1);
    if (place != NULL && *place == 0 && bytes == WINDOW_BYTES) {
        *place = WINDOW_FULL;
        return bytes;
    }
    if (place != NULL && *place == 0 &&
        ARRAY_RESERVE(&set->words, set->words.count + WINDOW_WORDS)) {
        memset(&set->words.items[set->words.count], 0, WINDOW_WORDS * sizeof(uint64_t));
        *place = set->words.count + 1;
        set->words.count += WINDOW_WORDS;
    }
    set->failed = set->failed || place == NULL || *place == 0;
    if (set->failed || *place == WINDOW_FULL) {
        return 0;
    }
    uint64_t first = start % WINDOW_BYTES >> GRANULE_SHIFT;
    return set_bits(&set->words.items[*place - 1], first, first + (bytes >> GRANULE_SHIFT))
           << GRANULE_SHIFT;
}

uint64_t free_set_add(struct free_set *set, struct range range)
{
    uint64_t fresh = 0;
    for (uint64_t at = range.start, next = 0; at < range.end; at = next) {
        next = min_u64(align_down(at, WINDOW_BYTES) + WINDOW_BYTES, range.end);
        fresh += add_in_window(set, at, next - at);
    }
    return fresh;
}

struct joiner {
    void (*visit)(void *context, struct range run);
    void *context;
    struct range run;
};

static void join(struct joiner *joiner, uint64_t start, uint64_t bytes)
{
    if (start != joiner->run.end) {
        if (joiner->run.start < joiner->run.end) {
            joiner->visit(joiner->context, joiner->run);
        }
        joiner->run.start = start;
    }
    joiner->run.end = start + bytes;
}

static void join_word(struct joiner *joiner, uint64_t start, uint64_t bits)
{
    while (bits != 0) {
        unsigned first = (unsigned)__builtin_ctzll(bits);
        /* The carry clears the lowest run of ones, and lands just above it. */
        uint64_t carried = bits + (UINT64_C(1) << first);
        unsigned end = carried != 0 ? (unsigned)__builtin_ctzll(carried) : 64;
        join(joiner, start + (first << GRANULE_SHIFT), (end - first) << GRANULE_SHIFT);
        bits &= carried;
    }
}

bool free_set_each_run(const struct free_set *set, void (*visit)(void *context, struct range run),
                       void *context)
{
    ARRAY(struct id_entry) windows = {0};
    if (set->failed || !ARRAY_RESERVE(&windows, set->windows.count)) {
        return false;
    }
    for (size_t i = 0; windows.count < set->windows.count; i++) {
        if (set->windows.entries[i].key != 0) {
            windows.items[windows.count++] = set->windows.entries[i];
        }
    }
    ARRAY_SORT(&windows, array_compare_keys);
    struct joiner joiner = {visit, context, {0}};
    for (size_t i = 0; i < windows.count; i++) {
        uint64_t start = (windows.items[i].key - 1) << WINDOW_SHIFT;
        uint64_t place = windows.items[i].value;
        if (place == WINDOW_FULL) {
            join(&joiner, start, WINDOW_BYTES);
        }
        for (uint64_t word = 0; place != WINDOW_FULL && word < WINDOW_WORDS; word++) {
            join_word(&joiner, start + (word * 64 << GRANULE_SHIFT),
                      set->words.items[place - 1 + word]);
        }
    }
    join(&joiner, 0, 0);
    ARRAY_FREE(&windows);
    return true;
}

void free_set_free(struct free_set *set)
{
    id_map_free(&set->windows);
    ARRAY_FREE(&set->words);
}
