#include "tests/support/made_heap.h"

#include "cli/dumps/reader.h"
#include "cli/files/output.h"
#include "protocol/hprof/writer.h"

#define FIRST_GLOBAL UINT64_C(0x5000)
#define FIRST_ADDRESS UINT64_C(0x7f0000000000)

/* check records each assertion that passes, which is too slow for every block. */
static void must(bool ok)
{
    if (!ok) {
        ck_abort_msg("out of memory");
    }
}

uint64_t seeded_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed >> 32) * limit >> 32;
}

struct made_heap made_heap_new(void)
{
    struct made_heap heap = {
        .catalog = {.lowest = FIRST_ADDRESS, .highest = FIRST_ADDRESS, .is_demangled = true}};
    must(ARRAY_PUSH(&heap.catalog.types, (struct heap_type){.name = ""}));
    must(ARRAY_PUSH(&heap.catalog.types, (struct heap_type){.name = "Widget"}));
    return heap;
}

uint64_t made_block(struct made_heap *heap, uint64_t size, uint32_t type, enum reach reach)
{
    struct heap_catalog *catalog = &heap->catalog;
    must(ARRAY_PUSH(&heap->blocks,
                    (struct heap_block){
                        .address = catalog->highest, .size = size, .type = type, .reach = reach}));
    catalog->types.items[type].has_large |= size > HEAP_SMALL_BYTES;
    catalog->types.items[type].small_sizes |= size > HEAP_SMALL_BYTES ? 0 : heap_size_bit(size);
    catalog->blocks++;
    catalog->bytes += size;
    catalog->highest += size;
    return catalog->highest - size;
}

void made_pointer(struct made_heap *heap, size_t block, uint64_t offset, uint64_t target)
{
    must(ARRAY_PUSH(&heap->pointers, (struct heap_pointer){offset, target, 0}));
    heap->blocks.items[block].pointer_count++;
}

void made_global(struct made_heap *heap, const char *name, uint64_t target)
{
    struct heap_root root = {.start = FIRST_GLOBAL + HEAP_WORD_BYTES * heap->catalog.roots.count,
                             .name = text("%s", name),
                             .first_pointer = heap->catalog.pointers.count,
                             .pointer_count = 1};
    must(ARRAY_PUSH(&heap->catalog.roots, root));
    must(ARRAY_PUSH(&heap->catalog.pointers, (struct heap_pointer){0, target, 0}));
}

/* The first two words make a forest, so that all is live; the others point anywhere, or nearby. */
static void add_random_pointers(struct made_heap *heap, size_t block, size_t globals,
                                uint64_t *seed, uint64_t rarity)
{
    size_t count = heap->blocks.count;
    uint64_t words = heap->blocks.items[block].size / HEAP_WORD_BYTES;
    bool is_full = words > 64 && seeded_below(seed, 4) == 0;
    for (uint64_t word = 0; word < words; word++) {
        size_t target = word < 2 ? globals + 2 * block + word : count;
        if (target >= count && is_full) {
            target = word + 8 < words ? block : seeded_below(seed, count);
        } else if (target >= count && seeded_below(seed, rarity * words) == 0) {
            target = seeded_below(seed, 2) == 0 ? seeded_below(seed, count)
                                                : block ^ seeded_below(seed, 16);
        }
        if (target < count) {
            made_pointer(heap, block, word * HEAP_WORD_BYTES, heap->blocks.items[target].address);
        }
    }
}

struct made_heap made_random_heap(uint64_t seed, size_t blocks, size_t globals)
{
    struct made_heap heap = made_heap_new();
    uint64_t rarity = 1 + seed % 4 * 3;
    for (size_t i = 0; i < blocks; i++) {
        uint64_t words = 2 + seeded_below(&seed, seeded_below(&seed, 40) == 0 ? 200 : 10);
        uint64_t address = made_block(&heap, words * HEAP_WORD_BYTES, i % 3 == 0, REACH_LIVE);
        if (i < globals) {
            made_global(&heap, text("g%zu", i), address);
        }
    }
    for (size_t i = 0; i < blocks; i++) {
        add_random_pointers(&heap, i, globals, &seed, rarity);
    }
    return heap;
}

void made_add_details(struct made_heap *heap, uint64_t seed)
{
    heap->catalog.has_offsets = true;
    for (size_t i = 0; i < heap->blocks.count; i++) {
        heap->blocks.items[i].is_text = seeded_below(&seed, 3) == 0;
    }
    for (size_t i = 0; i < heap->pointers.count; i++) {
        heap->pointers.items[i].inside = seeded_below(&seed, 2) * seeded_below(&seed, 16);
    }
    for (size_t i = 0; i < heap->catalog.pointers.count; i++) {
        heap->catalog.pointers.items[i].inside = seeded_below(&seed, 16);
    }
}

void made_feed(const struct made_heap *heap, struct heap_consumer consumer)
{
    struct error err = {0};
    bool ok = consumer.begin(consumer.context, &heap->catalog, &err);
    for (size_t i = 0, first = 0; ok && i < heap->blocks.count; i++) {
        struct heap_block block = heap->blocks.items[i];
        block.pointers = block.pointer_count > 0 ? &heap->pointers.items[first] : NULL;
        first += block.pointer_count;
        ok = consumer.block(consumer.context, &block, &err);
    }
    ck_assert_msg(ok && consumer.end(consumer.context, &err), "%s", err.message);
}

void made_write(const struct made_heap *heap, const char *path)
{
    struct output output;
    struct error err;
    ck_assert_msg(output_open(&output, path, 0, true, &err), "%s", err.message);
    struct hprof_writer *writer = hprof_writer_new(output_sink(&output));
    made_feed(heap, hprof_writer_consumer(writer));
    ck_assert_msg(output_commit(&output, &err), "%s", err.message);
    hprof_writer_free(writer);
    output_close(&output);
}

struct graph *made_graph(const struct made_heap *heap)
{
    struct graph *graph = graph_new();
    graph_keep_offsets(graph);
    made_feed(heap, graph_consumer(graph));
    return graph;
}

struct graph *read_graph(const char *path)
{
    struct graph *graph = graph_new();
    struct error err;
    graph_keep_offsets(graph);
    ck_assert_msg(dump_read(path, graph, json_object(), &err), "%s", err.message);
    return graph;
}

json_t *analyzed(const char *arguments)
{
    struct outcome outcome = hpcmd("analyze %s --json", arguments);
    ck_assert_msg(outcome.status == 0, "analyze %s: %s%s", arguments, outcome.out, outcome.err);
    return parse(outcome.out);
}
