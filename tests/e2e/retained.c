/* Retained sizes and the dump reader, on heaps that are made to order. */
#include <inttypes.h>
#include <sys/resource.h>

#include "cli/graph/holders.h"
#include "cli/graph/path.h"
#include "tests/support/made_heap.h"
#include "tests/support/visualvm.h"

static json_t *holders_of(struct graph *graph)
{
    json_t *result = json_object();
    struct error err;
    ck_assert_msg(holders_put(graph, SIZE_MAX, result, &err), "%s", err.message);
    return result;
}

static json_t *path_to(struct graph *graph, uint64_t address)
{
    json_t *result = json_object();
    struct error err;
    ck_assert_msg(path_put(graph, address, result, &err), "%s", err.message);
    return json_object_get(result, "path");
}

static json_t *step_of(const json_t *path, int position)
{
    const json_t *steps = json_object_get(path, "steps");
    return json_array_get(steps, position + (position < 0 ? json_array_size(steps) : 0));
}

START_TEST(every_retained_size_equals_visualvms_on_random_graphs)
{
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct made_heap heap = made_random_heap(seed, 3000, 6);
        made_write(&heap, "random.hprof");
        struct seen_dump theirs = visualvm_read("random.hprof");
        struct graph *graph = read_graph("random.hprof");
        ck_assert_uint_eq(theirs.blocks.count, 3000);
        for (size_t i = 0; i < theirs.blocks.count; i++) {
            const struct seen_block *block = &theirs.blocks.items[i];
            int64_t ours = figure(step_of(path_to(graph, block->id), -1), "retained_bytes");
            ck_assert_msg(ours == block->retained,
                          "seed %" PRIu64 ", block %zu: %" PRId64 ", but VisualVM has %" PRId64,
                          seed, i, ours, block->retained);
        }
        json_t *result = analyzed("random.hprof");
        ck_assert(json_equal(json_object_get(result, "holders"),
                             json_object_get(holders_of(made_graph(&heap)), "holders")));
        ck_assert_int_eq(figure(result, "held_bytes"), theirs.bytes);
        int64_t sum = 0;
        for (size_t i = 0; i < theirs.roots.count; i++) {
            const struct seen_root *root = &theirs.roots.items[i];
            if (root->retained > 0) {
                json_t *holder = named(result, "holders", strchr(root->class_name, '.') + 1);
                ck_assert_int_eq(figure(holder, "retained_bytes"), root->retained);
                sum += root->retained;
            }
        }
        size_t i = 0;
        json_t *holder = NULL;
        json_array_foreach (json_object_get(result, "holders"), i, holder) {
            bool is_shared = json_array_size(json_object_get(holder, "held_by")) > 1;
            sum += is_shared ? figure(holder, "retained_bytes") : 0;
        }
        ck_assert_int_eq(sum, theirs.bytes);
    }
}
END_TEST

/* Which blocks the globals reach without passing `removed`: the definition of a dominator. */
static uint64_t bytes_reached(const struct made_heap *heap, size_t globals, size_t removed)
{
    uint64_t reached = ((UINT64_C(1) << globals) - 1) & ~(UINT64_C(1) << removed);
    uint64_t bytes = 0;
    for (uint64_t before = 0; before != reached;) {
        before = reached;
        bytes = 0;
        const struct heap_pointer *pointer = heap->pointers.items;
        for (size_t i = 0; i < heap->blocks.count; i++) {
            bytes += (before >> i & 1) * heap->blocks.items[i].size;
            for (size_t n = 0; n < heap->blocks.items[i].pointer_count; n++, pointer++) {
                size_t target = ARRAY_RANK(&heap->blocks, pointer->target) - 1;
                reached |= (uint64_t)((before >> i & 1) != 0 && target != removed) << target;
            }
        }
    }
    return bytes;
}

START_TEST(a_block_retains_what_its_removal_would_lose)
{
    for (uint64_t seed = 0; seed < 600; seed++) {
        size_t globals = 1 + seed % 3;
        struct made_heap heap = made_random_heap(seed, 8 + seed % 56, globals);
        struct graph *graph = made_graph(&heap);
        for (size_t i = 0; i < heap.blocks.count; i++) {
            json_t *step = step_of(path_to(graph, heap.blocks.items[i].address), -1);
            if (json_get_figure(step, "retained_bytes") !=
                heap.catalog.bytes - bytes_reached(&heap, globals, i)) {
                ck_abort_msg("seed %" PRIu64 ", block %zu", seed, i);
            }
        }
    }
}
END_TEST

START_TEST(a_doubly_linked_list_of_ten_million_overflows_no_stack)
{
    enum {
        LENGTH = 10000000
    };
    struct made_heap heap = made_heap_new();
    uint64_t address = 0;
    for (size_t i = 0; i < LENGTH; i++) {
        address = made_block(&heap, 16, 0, REACH_LIVE);
        if (i + 1 < LENGTH) {
            made_pointer(&heap, i, 0, address + 16);
        }
        if (i > 0) {
            made_pointer(&heap, i, 8, address - 16);
        }
    }
    made_global(&heap, "list", heap.catalog.lowest);
    made_write(&heap, "list.hprof");
    ARRAY_FREE(&heap.blocks);
    ARRAY_FREE(&heap.pointers);

    ck_assert_int_eq(setrlimit(RLIMIT_STACK, &(struct rlimit){MIB, MIB}), 0);
    json_t *holder = named(analyzed("list.hprof --html list.html"), "holders", "list");
    ck_assert_int_eq(figure(holder, "retained_blocks"), LENGTH);
    json_t *path = json_object_get(analyzed(text("list.hprof --path %" PRIu64, address)), "path");
    ck_assert_int_eq(figure(step_of(path, 1), "retained_bytes"), INT64_C(16) * (LENGTH - 1));
    ck_assert_int_eq(json_array_size(json_object_get(path, "steps")) +
                         figure(step_of(path, 50), "skipped_blocks"),
                     LENGTH);
    ck_assert_uint_eq(json_get_address(step_of(path, -1), "address"), address);
}
END_TEST

/* An algorithm that climbs the tree for each block would take hours here. */
START_TEST(a_long_list_whose_payloads_an_index_shares_takes_linear_time)
{
    const size_t length = 500000;
    struct made_heap heap = made_heap_new();
    for (size_t i = 0; i < length; i++) {
        uint64_t node = made_block(&heap, 16, 0, REACH_LIVE);
        made_pointer(&heap, 2 * i, 0, i + 1 < length ? node + 40 : node);
        made_pointer(&heap, 2 * i, 8, made_block(&heap, 24, 1, REACH_LIVE));
    }
    made_global(&heap, "list", heap.catalog.lowest);
    made_global(&heap, "index", made_block(&heap, 8 * length, 0, REACH_LIVE));
    for (size_t i = 0; i < length; i++) {
        made_pointer(&heap, 2 * length, 8 * i, heap.blocks.items[2 * i + 1].address);
    }
    json_t *result = holders_of(made_graph(&heap));
    ck_assert_int_eq(figure(named(result, "holders", "list"), "retained_bytes"), 16 * length);
    json_t *shared = named(result, "holders", "Widget");
    ck_assert_int_eq(figure(shared, "retained_bytes"), 24 * length);
    named(shared, "held_by", "list");
    named(shared, "held_by", "index");
}
END_TEST

START_TEST(a_list_of_sharers_says_when_it_is_not_complete)
{
    struct made_heap heap = made_heap_new();
    uint64_t address = made_block(&heap, 16, 1, REACH_LIVE);
    for (size_t count = 1; count < 7; count++) {
        made_global(&heap, text("g%zu", count), address);
        json_t *holder =
            json_array_get(json_object_get(holders_of(made_graph(&heap)), "holders"), 0);
        size_t listed = json_array_size(json_object_get(holder, "held_by"));
        ck_assert_uint_eq(listed, count == 1 ? 0 : min_u64(count, 3));
        ck_assert_int_eq(json_get_flag(holder, "held_by_others"), count > 3);
    }
}
END_TEST

START_TEST(a_huge_block_is_read_back_as_one_with_its_pointers)
{
    const uint64_t size = GIB + 4096;
    const uint64_t offsets[] = {0, 40, 4096, GIB / 2 + 8000, size - 4096};
    struct made_heap heap = made_heap_new();
    made_global(&heap, "huge", made_block(&heap, size, 0, REACH_LIVE));
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        made_pointer(&heap, 0, offsets[i], made_block(&heap, 1024, 0, REACH_LIVE));
    }
    made_write(&heap, "huge.hprof");
    struct graph *graph = read_graph("huge.hprof");
    ck_assert_int_eq(figure(holders_of(graph), "held_blocks"), 1 + COUNT_OF(offsets));
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        json_t *first = step_of(path_to(graph, heap.blocks.items[i + 1].address), 0);
        ck_assert_int_eq(figure(first, "size_bytes"), size);
        ck_assert_int_eq(figure(first, "offset_bytes"), offsets[i]);
    }
}
END_TEST

START_TEST(leaks_in_several_linked_lists_are_all_read)
{
    const int64_t direct = (1 << 20) + 10;
    struct made_heap heap = made_heap_new();
    for (int64_t i = 0; i < direct; i++) {
        made_block(&heap, 16, 0, REACH_LEAKED);
    }
    made_pointer(&heap, 5, 8, made_block(&heap, 32, 1, REACH_LEAKED_INDIRECTLY));
    made_write(&heap, "leaks.hprof");
    json_t *result = analyzed("leaks.hprof");
    ck_assert_int_eq(figure(result, "direct_blocks"), direct);
    ck_assert_int_eq(figure(result, "indirect_bytes"), 32);
    ck_assert_int_eq(figure(result, "held_bytes"), 0);
}
END_TEST

START_TEST(a_live_block_whose_root_is_gone_is_no_leak_and_an_empty_heap_no_error)
{
    struct made_heap heap = made_heap_new();
    made_write(&heap, "empty.hprof");
    ck_assert_int_eq(figure(analyzed("empty.hprof --html empty.html"), "bytes"), 0);
    made_block(&heap, 48, 0, REACH_LIVE);
    made_write(&heap, "orphan.hprof");
    json_t *result = analyzed("orphan.hprof");
    ck_assert_int_eq(figure(result, "held_bytes"), 48);
    ck_assert_int_eq(figure(result, "leaked_bytes"), 0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(every_retained_size_equals_visualvms_on_random_graphs,
                     a_block_retains_what_its_removal_would_lose,
                     a_doubly_linked_list_of_ten_million_overflows_no_stack,
                     a_long_list_whose_payloads_an_index_shares_takes_linear_time,
                     a_list_of_sharers_says_when_it_is_not_complete,
                     a_huge_block_is_read_back_as_one_with_its_pointers,
                     leaks_in_several_linked_lists_are_all_read,
                     a_live_block_whose_root_is_gone_is_no_leak_and_an_empty_heap_no_error);
}
