/* The graph's fast algorithms, each against a plain one on seeded input. */
#include <inttypes.h>

#include "cli/graph/accounts.h"
#include "cli/graph/answer.h"
#include "cli/graph/holders.h"
#include "tests/support/made_heap.h"

/* check records each assertion that passes, which is too slow for every block. */
#define MUST(ok, ...)                                                                              \
    do {                                                                                           \
        if (!(ok)) {                                                                               \
            ck_abort_msg(__VA_ARGS__);                                                             \
        }                                                                                          \
    } while (0)

enum {
    WORDS = 4,
    BLOCK_BYTES = WORDS * HEAP_WORD_BYTES,
};

static uint64_t address_of(const struct made_heap *heap, size_t block)
{
    return heap->catalog.lowest + block * BLOCK_BYTES;
}

static void link_to(struct made_heap *heap, size_t block, size_t target)
{
    made_pointer(heap, block, heap->blocks.items[block].pointer_count * HEAP_WORD_BYTES,
                 address_of(heap, target));
}

static struct made_heap equal_blocks(size_t count)
{
    struct made_heap heap = made_heap_new();
    for (size_t i = 0; i < count; i++) {
        made_block(&heap, BLOCK_BYTES, i % 3 == 0, REACH_LIVE);
    }
    return heap;
}

/* The seed also chooses how dense and how local the pointers are. Some roots are threads', some
 * blocks are leaked, and those that nothing reaches are orphans. */
static struct made_heap tangled_heap(uint64_t seed, size_t count)
{
    struct made_heap heap = equal_blocks(count);
    uint64_t percent = 10 + seeded_below(&seed, 50);
    uint64_t span = seeded_below(&seed, 2) == 0 ? count : 3 + seeded_below(&seed, 6);
    bool is_chained = seeded_below(&seed, 2) == 0;
    for (size_t i = 0; i < count; i++) {
        heap.blocks.items[i].reach = seeded_below(&seed, 20) == 0 ? REACH_LEAKED : REACH_LIVE;
        for (size_t word = 0; word < WORDS; word++) {
            if (word == 0 && is_chained) {
                link_to(&heap, i, (i + 1) % count);
            } else if (seeded_below(&seed, 100) < percent) {
                link_to(&heap, i, (i + count + seeded_below(&seed, span) - span / 2) % count);
            }
        }
    }
    for (size_t i = 0; i < 2; i++) {
        MUST(ARRAY_PUSH(&heap.catalog.threads, (struct heap_thread){.name = text("t%zu", i)}),
             "out of memory");
    }
    for (size_t i = 0, roots = 1 + seeded_below(&seed, 9); i < roots; i++) {
        made_global(&heap, text("g%" PRIu64, seeded_below(&seed, 7)),
                    address_of(&heap, seeded_below(&seed, count)));
        if (seeded_below(&seed, 4) == 0) {
            heap.catalog.roots.items[i].kind = ROOT_REGISTERS;
            heap.catalog.roots.items[i].thread = i % 2;
        }
    }
    return heap;
}

static struct graph *graph_of(struct made_heap heap)
{
    struct graph *graph = made_graph(&heap);
    ARRAY_FREE(&heap.blocks);
    ARRAY_FREE(&heap.pointers);
    return graph;
}

/* Returns whether the tops were found without the tree. */
static bool check_tops(struct graph *graph, uint64_t seed)
{
    const struct dominators *tree = &graph->dominators;
    MUST(tops_compute(graph), "out of memory");
    bool needed_no_tree = tree->count == 0;
    MUST(dominators_compute(graph), "out of memory");
    uint32_t *top_at = calloc(tree->count, sizeof *top_at);
    size_t live = 0;
    for (uint32_t at = 1; at < tree->count; at++) {
        uint32_t node = tree->node[at];
        top_at[at] = tree->dominator[at] == 0 ? node : top_at[tree->dominator[at]];
        live += node < graph_blocks(graph) ? 1 : 0;
        MUST(node >= graph_blocks(graph) || graph->tops[node] == top_at[at],
             "seed %" PRIu64 ": block %u has the top %u, not %u", seed, node, graph->tops[node],
             top_at[at]);
    }
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        live -= graph->tops[block] != NO_NODE ? 1 : 0;
    }
    MUST(live == 0, "seed %" PRIu64 ": a block outside the tree has a top", seed);
    free(top_at);
    graph_free(graph);
    return needed_no_tree;
}

START_TEST(each_top_is_the_highest_dominator_below_the_source)
{
    const size_t rounds = 3000;
    size_t without_tree = 0;
    for (uint64_t seed = 0; seed < rounds; seed++) {
        size_t count = seed % 100 == 0 ? 20000 : 8 + seed % 150;
        without_tree += check_tops(graph_of(tangled_heap(seed, count)), seed) ? 1 : 0;
    }
    /* Otherwise the tree would be compared with itself. */
    ck_assert_uint_gt(without_tree, rounds * 9 / 10);
}
END_TEST

/* A global holds each end. With a `stride` of 3, each link passes through a block of its own. */
static struct made_heap doubly_linked_list(size_t length, size_t stride)
{
    size_t last = (length - 1) * stride;
    struct made_heap heap = equal_blocks(last + 1);
    for (size_t i = 0; i <= last; i++) {
        if (i % stride != 0) {
            link_to(&heap, i, i % stride == 1 ? i + 2 : i - 2);
            continue;
        }
        if (i < last) {
            link_to(&heap, i, i + 1);
        }
        if (i > 0) {
            link_to(&heap, i, i - 1);
        }
    }
    made_global(&heap, "first", address_of(&heap, 0));
    made_global(&heap, "last", address_of(&heap, last));
    return heap;
}

START_TEST(a_list_that_is_shared_from_both_ends_needs_no_tree)
{
    ck_assert(check_tops(graph_of(doubly_linked_list(100000, 1)), 0));
    ck_assert(check_tops(graph_of(doubly_linked_list(100000, 3)), 0));
}
END_TEST

/* Each node points to the next, and through a block of its own to the one after that. */
START_TEST(a_shape_that_would_take_quadratic_time_gets_the_tree)
{
    const size_t count = 200000;
    struct made_heap heap = equal_blocks(count);
    for (size_t i = 0; i + 4 < count; i += 2) {
        link_to(&heap, i, i + 2);
        link_to(&heap, i, i + 1);
        link_to(&heap, i + 1, i + 4);
    }
    made_global(&heap, "first", address_of(&heap, 0));
    made_global(&heap, "second", address_of(&heap, 2));
    made_global(&heap, "third", address_of(&heap, 0));
    ck_assert(!check_tops(graph_of(heap), 0));
}
END_TEST

static void mark_reached(const struct graph *graph, uint32_t holder, bool *reached)
{
    memset(reached, 0, graph_source(graph));
    reached[graph_blocks(graph) + holder] = true;
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (uint32_t node = 0; node < graph_source(graph); node++) {
            const uint32_t *first = &graph->first_edge.items[node];
            for (uint32_t edge = first[0]; reached[node] && edge < first[1]; edge++) {
                uint32_t target = graph->edges.items[edge];
                if ((target & EDGE_BORROWED) == 0 && !reached[target]) {
                    reached[target] = has_grown = true;
                }
            }
        }
    }
}

static void check_sharers(struct graph *graph, const json_t *entry, uint64_t seed)
{
    const json_t *held_by = json_object_get(entry, "held_by");
    bool reached[200];
    size_t sharers = 0;
    size_t listed = 0;
    for (uint32_t holder = 0; holder < graph->holders.count; holder++) {
        mark_reached(graph, holder, reached);
        bool shares = false;
        for (uint32_t block = 0; block < graph_blocks(graph); block++) {
            const char *name = graph->names.items[graph_shape(graph, block)->name];
            shares |= reached[block] && graph->tops[block] == block &&
                      strcmp(name, json_get_text(entry, "name")) == 0;
        }
        sharers += shares;
        for (size_t i = 0; shares && i < json_array_size(held_by); i++) {
            listed += strcmp(json_get_text(json_array_get(held_by, i), "name"),
                             graph->names.items[graph->holders.items[holder].name]) == 0;
        }
    }
    MUST(listed == json_array_size(held_by) && listed == min_u64(sharers, 3) &&
             json_get_flag(entry, "held_by_others") == (sharers > 3),
         "seed %" PRIu64 ": %zu holders lead to %s", seed, sharers, shown(entry));
}

START_TEST(the_sharers_are_holders_that_lead_there)
{
    size_t checked = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct graph *graph = graph_of(tangled_heap(seed, 8 + seed % 100));
        json_t *result = json_object();
        struct error err;
        MUST(holders_put(graph, SIZE_MAX, result, &err), "%s", err.message);
        size_t i = 0;
        json_t *entry = NULL;
        json_array_foreach (json_object_get(result, "holders"), i, entry) {
            if (json_object_get(entry, "held_by") != NULL) {
                check_sharers(graph, entry, seed);
                checked++;
            }
        }
        json_decref(result);
        graph_free(graph);
    }
    ck_assert_uint_gt(checked, 300);
}
END_TEST

typedef ARRAY(uint64_t) address_list;

static void check_addresses(const address_list *plain, struct addresses *addresses, uint64_t seed)
{
    uint64_t wanted[2000];
    uint32_t lows[COUNT_OF(wanted)];
    struct targets targets = {0};
    uint64_t state = seed;
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        const uint64_t misses[] = {0, 0, 0, 0, 1, UINT64_MAX, 4 * GIB, 0 - 4 * GIB};
        wanted[i] = plain->items[seeded_below(&state, plain->count)];
        wanted[i] += misses[seeded_below(&state, COUNT_OF(misses))];
        lows[i] = (uint32_t)wanted[i];
        MUST(targets_push(&targets, wanted[i]), "out of memory");
    }
    MUST(targets_resolve(&targets, addresses, lows), "out of memory");
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        uint32_t below = (uint32_t)ARRAY_RANK(plain, wanted[i]) - 1;
        bool is_block = below != NO_NODE && plain->items[below] == wanted[i];
        MUST(addresses_find(addresses, wanted[i]) == below &&
                 lows[i] == (is_block ? below : NO_NODE) &&
                 (!is_block || addresses_get(addresses, below) == wanted[i]),
             "seed %" PRIu64 ": 0x%" PRIx64, seed, wanted[i]);
    }
    targets_free(&targets);
}

START_TEST(an_address_finds_its_block_however_the_blocks_are_scattered)
{
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t state = seed;
        uint64_t address = 4 * GIB - seeded_below(&state, 20000);
        uint64_t rarity = 1 + seeded_below(&state, seed % 2 == 0 ? 3 : 1000);
        address_list plain = {0};
        struct addresses addresses = {0};
        for (size_t i = 0; i < 1 + seed * seed % 3000; i++) {
            MUST(ARRAY_PUSH(&plain, address) && addresses_push(&addresses, address), "no memory");
            uint64_t bits = seeded_below(&state, rarity) == 0 ? seeded_below(&state, 36) : 0;
            address += (1 + seeded_below(&state, 64)) << bits;
        }
        check_addresses(&plain, &addresses, seed);
        ARRAY_FREE(&plain);
        addresses_free(&addresses);
    }
}
END_TEST

START_TEST(packed_numbers_survive_each_widening)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint32_t plain[500];
        struct packed packed = {0};
        uint64_t state = seed;
        uint64_t bits = 0;
        for (size_t i = 0; i < COUNT_OF(plain); i++) {
            bits = seeded_below(&state, 100) == 0 ? seeded_below(&state, 33) : bits;
            plain[i] = seeded_below(&state, UINT64_C(1) << bits);
            MUST(packed_push(&packed, plain[i]), "out of memory");
        }
        for (size_t i = 0; i < COUNT_OF(plain); i++) {
            MUST(packed_get(&packed, i) == plain[i], "seed %" PRIu64 ", number %zu", seed, i);
        }
        packed_free(&packed);
    }
}
END_TEST

START_TEST(a_column_keeps_its_numbers_and_widens_only_where_they_are_large)
{
    struct column column = {0};
    const uint32_t count = 3 * COLUMN_PART_NUMBERS;
    for (uint32_t i = 0; i < count; i++) {
        MUST(column_push(&column, i / COLUMN_PART_NUMBERS == 1 ? i * 4099 : i % 7), "no memory");
    }
    ck_assert(column_close(&column));
    for (uint32_t i = 0; i < count; i++) {
        MUST(column_get(&column, i) == (i / COLUMN_PART_NUMBERS == 1 ? i * 4099 : i % 7), "at %u",
             i);
    }
    ck_assert_uint_eq(column.parts.items[2].width, 1);
    column_free(&column);
}
END_TEST

START_TEST(a_global_owns_at_least_what_it_retains_and_the_owners_have_every_block)
{
    for (uint64_t seed = 1; seed <= 60; seed++) {
        struct made_heap heap = made_random_heap(seed, 20 + seed * 30, 1 + seed % 9);
        struct graph *graph = graph_new();
        graph_want_owners(graph);
        made_feed(&heap, graph_consumer(graph));
        json_t *result = json_object();
        struct error err;
        ck_assert(answer_put_holders(graph, SIZE_MAX, result, &err));
        int64_t blocks = 0;
        int64_t bytes = 0;
        size_t i = 0;
        const json_t *owner = NULL;
        json_array_foreach (json_object_get(result, "owners"), i, owner) {
            const json_t *holder =
                find_entry(result, "holders", "name", json_get_text(owner, "name"));
            ck_assert_str_eq(json_get_text(owner, "kind"), "global");
            ck_assert_int_eq(figure(owner, "bytes") - figure(owner, "shared_bytes"),
                             holder != NULL ? figure(holder, "retained_bytes") : 0);
            blocks += figure(owner, "blocks");
            bytes += figure(owner, "bytes");
        }
        ck_assert_int_eq(blocks, heap.blocks.count);
        ck_assert_int_eq(bytes, heap.catalog.bytes);
        graph_free(graph);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(each_top_is_the_highest_dominator_below_the_source,
                     a_list_that_is_shared_from_both_ends_needs_no_tree,
                     a_shape_that_would_take_quadratic_time_gets_the_tree,
                     the_sharers_are_holders_that_lead_there,
                     an_address_finds_its_block_however_the_blocks_are_scattered,
                     packed_numbers_survive_each_widening,
                     a_column_keeps_its_numbers_and_widens_only_where_they_are_large,
                     a_global_owns_at_least_what_it_retains_and_the_owners_have_every_block);
}
