/* The block index and the marker, on made-up memory, against a plain list and a plain search. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/sources/source.h"
#include "common/heap/heap.h"
#include "tests/support/harness.h"

#define BASE UINT64_C(0x7f0000000000)
#define NONE SIZE_MAX

enum {
    MEMORY_BYTES = 16 << 20,
    ROOT_WORDS = 4,
    FIRST_REGION = 4096,
    MOST_BLOCKS = 100000,
    COMB_BLOCKS = 800,
    COMB_CHAINS = 8,
    COMB_WORDS = 64
};

static uint64_t memory[MEMORY_BYTES / 8];
static struct source source;
static struct image image;
static struct heap heap;
static struct range blocks[MOST_BLOCKS];
static size_t block_count;
static uint64_t next_free;
static unsigned seed;

static size_t read_memory(struct source *self, uint64_t address, void *out, size_t size)
{
    (void)self;
    ck_assert(address >= BASE && address - BASE + size <= sizeof memory);
    memcpy(out, (const char *)memory + (address - BASE), size);
    return size;
}

static void find_filled(struct source *self, uint64_t start, size_t count, unsigned char *filled)
{
    static const unsigned char zeros[1 << 16];
    size_t page = (size_t)getpagesize();
    (void)self;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = start - BASE + i * page;
        filled[i] = offset < sizeof memory && memcmp((char *)memory + offset, zeros, page) != 0;
    }
}

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static uint64_t *word_at(uint64_t address)
{
    return &memory[(address - BASE) / 8];
}

static void begin(unsigned first_seed)
{
    seed = first_seed;
    memset(memory, 0, next_free > BASE ? next_free - BASE : 0);
    block_count = 0;
    next_free = BASE + FIRST_REGION;
    source.read = read_memory;
    source.find_filled = find_filled;
    source.maps.list.count = 0;
    ck_assert(ARRAY_PUSH(&source.maps.list, (struct mapping){BASE, BASE + sizeof memory, .path = "",
                                                             .readable = true}));
    cache_open(&source);
    ARRAY_FREE(&heap.index.regions);
    ARRAY_FREE(&heap.index.cells);
    ARRAY_FREE(&heap.index.by_cell);
    ARRAY_FREE(&heap.index.owned);
    ARRAY_FREE(&heap.index.parts);
    ARRAY_FREE(&heap.roots);
    memory_free(heap.leaders);
    memory_free(heap.held_by_links);
    memory_free(heap.inexact);
    heap_open(&heap, &image, "made up");
}

/* With a shift of 4 and a slack of 8 it is laid out as glibc's are. */
static void add_region(size_t count, unsigned shift, unsigned slack, size_t most_granules)
{
    struct heap_visitor visitor = index_visitor(&heap.index);
    uint64_t start = next_free = align_up(next_free, 64);
    size_t first = block_count;
    for (size_t i = 0; i < count; i++) {
        next_free += below(4) == 0 ? below(most_granules) << shift : 0;
        uint64_t bytes = (2 + below(most_granules)) << shift;
        blocks[block_count++] = (struct range){next_free, next_free + bytes - slack};
        next_free += bytes;
    }
    ck_assert_uint_le(next_free, BASE + sizeof memory);
    visitor.region(visitor.context, (struct range){start, next_free}, start, shift, slack);
    for (size_t i = first; i < block_count; i++) {
        visitor.block(visitor.context, blocks[i].start, blocks[i].end - blocks[i].start);
    }
}

static void add_lone_block(uint64_t bytes)
{
    struct heap_visitor visitor = index_visitor(&heap.index);
    struct range owned = {align_up(next_free, 4096), align_up(next_free, 4096) + 16 + bytes};
    blocks[block_count++] = (struct range){owned.start + 16, owned.end};
    visitor.lone_block(visitor.context, owned, owned.start + 16, bytes);
    next_free = owned.end;
}

static void add_mixed_regions(void)
{
    add_region(1 + below(40), 4, 8, below(8) == 0 ? 200 : 4);
    add_lone_block(8 * (2 + below(below(4) == 0 ? 40000 : 50)));
    add_region(1 + below(40), 3, 0, below(8) == 0 ? 200 : 6);
}

static void seal(void)
{
    struct error err;
    ck_assert(index_seal(&heap.index, &err));
}

static size_t block_of(uint64_t address)
{
    size_t low = 0;
    for (size_t high = block_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].end <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < block_count && range_holds(blocks[low], address) ? low : NONE;
}

static void check_lookup(uint64_t address, const bool *is_withdrawn)
{
    struct block_ref found;
    size_t expected = block_of(address);
    bool is_found = index_find(&heap.index, address, &found);
    bool is_right =
        expected == NONE || is_withdrawn[expected]
            ? !is_found
            : is_found && found.address == blocks[expected].start &&
                  found.address + index_size(&heap.index, found) == blocks[expected].end;
    if (!is_right) {
        ck_abort_msg("the index is wrong about offset %lu", address - BASE);
    }
}

START_TEST(the_index_knows_the_block_of_every_address)
{
    for (unsigned round = 1; round <= 60; round++) {
        bool is_withdrawn[100] = {0};
        begin(round);
        add_mixed_regions();
        for (size_t i = below(5); i < block_count; i += 1 + below(9)) {
            index_visitor(&heap.index).withdraw(&heap.index, blocks[i].start);
            is_withdrawn[i] = true;
        }
        seal();
        for (uint64_t address = BASE; address < next_free + 4096; address += 1 + below(7)) {
            check_lookup(address, is_withdrawn);
        }
        struct index_cursor cursor = {0};
        struct block_ref next;
        uint64_t bytes = 0;
        for (size_t i = 0; i < block_count; i++) {
            check_lookup(blocks[i].end - 1, is_withdrawn);
            check_lookup(blocks[i].end, is_withdrawn);
            bytes += is_withdrawn[i] ? 0 : blocks[i].end - blocks[i].start;
            ck_assert(is_withdrawn[i] ||
                      (index_next(&heap.index, &cursor, &next) && next.address == blocks[i].start));
        }
        ck_assert(!index_next(&heap.index, &cursor, &next));
        ck_assert_uint_eq(heap.index.bytes, bytes);
    }
}
END_TEST

/* Sets `seen` for all that the words reach. */
static void search(struct range words, bool *seen)
{
    static struct range queue[MOST_BLOCKS + 1];
    size_t count = 1;
    queue[0] = words;
    for (size_t done = 0; done < count; done++) {
        for (uint64_t at = queue[done].start; at < queue[done].end; at += 8) {
            size_t target = *word_at(at) != 0 ? block_of(*word_at(at)) : NONE;
            if (target != NONE && !seen[target]) {
                seen[target] = true;
                queue[count++] = blocks[target];
            }
        }
    }
}

static enum reach reach_of(size_t block)
{
    struct block_ref ref = {0};
    if (!index_find(&heap.index, blocks[block].start, &ref)) {
        ck_abort_msg("block %zu is not in the index", block);
    }
    return heap_reach(&heap, ref);
}

static void mark_and_compare(struct range root)
{
    static bool live[MOST_BLOCKS];
    struct error err;
    seal();
    ck_assert(ARRAY_PUSH(
        &heap.roots, (struct root_range){peek_expose(word_at(root.start), root.end - root.start),
                                         ROOT_GLOBAL, NULL, NULL}));
    ck_assert(heap_mark(&heap, &err));
    memset(live, 0, sizeof live);
    search(root, live);
    for (size_t i = 0; i < block_count; i++) {
        if (live[i] != (reach_of(i) == REACH_LIVE)) {
            ck_abort_msg("block %zu of %zu is marked wrongly", i, block_count);
        }
    }
}

static uint64_t some_word_of(size_t block)
{
    return blocks[block].start + 8 * below((blocks[block].end - blocks[block].start) / 8);
}

/* Every lost block is led by a leader, and no leader by another. */
static void check_leaders(void)
{
    bool is_led[100] = {0};
    for (size_t leader = 0; leader < block_count; leader++) {
        bool reached[100] = {0};
        if (reach_of(leader) == REACH_LEAKED) {
            search(blocks[leader], reached);
        }
        for (size_t i = 0; i < block_count; i++) {
            if (reached[i] && i != leader && reach_of(i) == REACH_LEAKED) {
                ck_abort_msg("leader %zu reaches leader %zu", leader, i);
            }
            is_led[i] = is_led[i] || reached[i];
        }
    }
    for (size_t i = 0; i < block_count; i++) {
        ck_assert(is_led[i] || reach_of(i) != REACH_LEAKED_INDIRECTLY);
    }
}

START_TEST(marking_finds_what_a_plain_search_finds)
{
    size_t kinds[REACH_LEAKED_INDIRECTLY + 1] = {0};
    for (unsigned round = 1; round <= 200; round++) {
        begin(round);
        add_mixed_regions();
        for (size_t edges = below(2 * block_count); edges > 0; edges--) {
            size_t target = below(block_count);
            uint64_t choices[] = {blocks[target].start, some_word_of(target) + below(8),
                                  blocks[target].end};
            *word_at(some_word_of(below(block_count))) = choices[below(COUNT_OF(choices))];
        }
        for (size_t i = 0; i < ROOT_WORDS; i++) {
            memory[i] = some_word_of(below(block_count));
        }
        mark_and_compare((struct range){BASE, BASE + sizeof memory[0] * ROOT_WORDS});
        check_leaders();
        for (size_t i = 0; i < block_count; i++) {
            kinds[reach_of(i)]++;
        }
    }
    ck_assert(kinds[REACH_LIVE] > 500 && kinds[REACH_LEAKED] > 500 &&
              kinds[REACH_LEAKED_INDIRECTLY] > 500);
}
END_TEST

START_TEST(a_lost_ring_has_one_leader_unless_a_lost_block_holds_it)
{
    begin(1);
    add_region(7, 4, 8, 1);
    static const size_t next[] = {1, 2, 0, 4, 5, 3, 4};
    for (size_t i = 0; i < COUNT_OF(next); i++) {
        *word_at(blocks[i].start) = blocks[next[i]].start;
    }
    mark_and_compare((struct range){BASE, BASE + 8});
    for (size_t i = 0; i < COUNT_OF(next); i++) {
        ck_assert_int_eq(reach_of(i), i == 0 || i == 6 ? REACH_LEAKED : REACH_LEAKED_INDIRECTLY);
    }
}
END_TEST

/* More blocks wait than the marker's stack holds, and more pages are read than the cache holds. */
START_TEST(a_wide_and_a_deep_graph_are_marked_whole)
{
    begin(1);
    add_region(MOST_BLOCKS - 1, 4, 8, 2);
    add_lone_block(UINT64_C(8) * MOST_BLOCKS);
    size_t small = block_count - 1;
    for (size_t i = 0; i < small; i++) {
        *word_at(blocks[small].start + 8 * i) = i % 2 == 0 ? blocks[below(small / 2)].start : 0;
        *word_at(blocks[i].start) = blocks[i < small / 2 ? below(small / 2) : i - 1].start;
        *word_at(blocks[i].start + 8) = i < small / 2 ? blocks[below(small / 2)].start : 0;
    }
    memory[0] = blocks[small].start;
    memory[1] = blocks[small - 1000].start;
    mark_and_compare((struct range){BASE, BASE + 16});
    ck_assert_int_eq(reach_of(small / 2), REACH_LIVE);
    ck_assert_int_eq(reach_of(small - 2), REACH_LEAKED_INDIRECTLY);
    ck_assert_int_eq(reach_of(small - 1), REACH_LEAKED);
}
END_TEST

/* Most point to a block's start. In some stretches of memory, a few point into or behind it. */
static uint64_t scattered_pointer(size_t holder)
{
    size_t target = COMB_BLOCKS + below(block_count - COMB_BLOCKS);
    uint64_t others[] = {some_word_of(target), blocks[target].start + 1, blocks[target].end};
    return holder / 1000 % 2 == 0 && below(20) == 0 ? others[below(COUNT_OF(others))]
                                                    : blocks[target].start;
}

/* Returns whether the block counts as exact, which it may only if it is. */
static bool check_exactness(size_t block)
{
    struct block_ref ref;
    if (!index_find(&heap.index, blocks[block].start, &ref) ||
        !heap_points_exactly(&heap, ref, blocks[block].end - blocks[block].start)) {
        return false;
    }
    for (uint64_t at = blocks[block].start; at < blocks[block].end; at += 8) {
        size_t target = block_of(*word_at(at));
        if (index_region_of(&heap.index, *word_at(at)) != NULL &&
            (target == NONE || blocks[target].start != *word_at(at))) {
            ck_abort_msg("block %zu counts as exact", block);
        }
    }
    return true;
}

/* Each of the first blocks points to many others, and last to the next of its chain. The marker
 * follows those first, so its stack overflows by much, and sweeps mark the rest. */
static void link_comb(void)
{
    for (size_t i = 0; i < COMB_BLOCKS; i++) {
        for (size_t k = 0; k < COMB_WORDS - 1; k++) {
            word_at(blocks[i].start)[k] = blocks[COMB_BLOCKS + (i * COMB_WORDS + k) * 3 / 2].start;
        }
        word_at(blocks[i].start)[COMB_WORDS - 1] = blocks[i + COMB_CHAINS].start;
    }
    for (size_t i = 0; i < COMB_CHAINS; i++) {
        memory[i] = blocks[i].start;
    }
}

START_TEST(scattered_pointers_are_marked_as_a_plain_search_does)
{
    for (unsigned round = 1; round <= 3; round++) {
        begin(round);
        for (size_t i = 0; i < COMB_BLOCKS; i++) {
            add_lone_block(UINT64_C(8) * COMB_WORDS);
        }
        add_region(MOST_BLOCKS / 2, 4, 8, 2);
        add_region(300, 4, 8, 200);
        add_lone_block(200000);
        add_region(MOST_BLOCKS / 2 - 2000, 3, 0, 4);
        link_comb();
        for (size_t i = COMB_BLOCKS; i < block_count; i++) {
            for (uint64_t left = 1 + (blocks[i].end - blocks[i].start) / 64; left > 0; left--) {
                *word_at(some_word_of(i)) = scattered_pointer(i);
            }
        }
        mark_and_compare((struct range){BASE, BASE + sizeof memory[0] * COMB_CHAINS});
        size_t exact = 0;
        size_t lost = 0;
        for (size_t i = 0; i < block_count; i++) {
            exact += check_exactness(i) ? 1 : 0;
            lost += reach_of(i) != REACH_LIVE ? 1 : 0;
        }
        ck_assert(exact > block_count / 4 && lost > block_count / 20);
    }
}
END_TEST

START_TEST(the_gaps_between_ranges_are_all_that_none_holds)
{
    seed = 1;
    for (int round = 0; round < 300; round++) {
        range_list ranges = {0};
        bool is_held[120] = {0};
        for (size_t count = below(8); count > 0; count--) {
            size_t start = below(100);
            size_t size = below(20);
            memset(&is_held[start], true, size);
            ck_assert(ARRAY_PUSH(&ranges, (struct range){start, start + size}));
        }
        ranges_merge(&ranges);
        struct range whole = {below(50), 50 + below(70)};
        bool is_gap[120] = {0};
        for (struct range rest = whole, gap; ranges_next_gap(&ranges, &rest, &gap);) {
            memset(&is_gap[gap.start], true, gap.end - gap.start);
        }
        for (uint64_t at = 0; at < COUNT_OF(is_held); at++) {
            ck_assert(ranges_hold(&ranges, at) == is_held[at] &&
                      is_gap[at] == (range_holds(whole, at) && !is_held[at]));
        }
        ARRAY_FREE(&ranges);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_index_knows_the_block_of_every_address,
                     marking_finds_what_a_plain_search_finds,
                     a_lost_ring_has_one_leader_unless_a_lost_block_holds_it,
                     a_wide_and_a_deep_graph_are_marked_whole,
                     scattered_pointers_are_marked_as_a_plain_search_does,
                     the_gaps_between_ranges_are_all_that_none_holds);
}
