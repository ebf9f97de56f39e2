/* What goes into the HPROF writer comes out of the reader, to the last offset. */
#include <inttypes.h>

#include "cli/dumps/reader.h"
#include "tests/support/made_heap.h"

struct log {
    struct buffer text;
    struct heap_consumer next;
};

static void log_pointers(struct buffer *text, const struct heap_pointer *pointers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_printf(text, " %" PRIu64 ">%" PRIx64 "+%" PRIu64, pointers[i].offset,
                      pointers[i].target, pointers[i].inside);
    }
    buffer_printf(text, "\n");
}

static void log_frames(struct buffer *text, const frame_list *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        buffer_printf(text, " %" PRIx64 " %s", frames->items[i].pc, frames->items[i].name);
    }
}

static void log_thread(struct buffer *text, const struct heap_thread *thread)
{
    buffer_printf(text, "thread %" PRIu64 " %s", thread->tid, thread->name);
    log_frames(text, &thread->frames);
    for (size_t i = 0; i < thread->registers.count; i++) {
        const struct frame_registers *registers = &thread->registers.items[i];
        buffer_printf(text, " %" PRIx64 " %x %" PRIx64, registers->sp, registers->known,
                      registers->values[0]);
    }
    for (size_t i = 0; i < thread->tls.count; i++) {
        buffer_printf(text, " %" PRIx64 " %" PRIx64, thread->tls.items[i].module,
                      thread->tls.items[i].address);
    }
}

static bool log_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct log *log = context;
    buffer_printf(&log->text, "%d %zu\n", catalog->has_offsets, catalog->borrowed.count);
    for (size_t i = 0; i < catalog->modules.count; i++) {
        const struct heap_module *module = &catalog->modules.items[i];
        buffer_printf(&log->text, "%" PRIx64 " %" PRIx64 " %" PRIx64 " %s %s\n", module->start,
                      module->end, module->bias, module->path, module->build_id);
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        buffer_printf(&log->text, "type %s", catalog->types.items[i].name);
        log_frames(&log->text, &catalog->types.items[i].frames);
    }
    for (size_t i = 0; i < catalog->threads.count; i++) {
        log_thread(&log->text, &catalog->threads.items[i]);
    }
    for (size_t i = 0; i < catalog->roots.count; i++) {
        const struct heap_root *root = &catalog->roots.items[i];
        buffer_printf(&log->text, "root %d %u %u %" PRIx64 " %s", root->kind, root->thread,
                      root->frame, root->start, root->name);
        log_pointers(&log->text, &catalog->pointers.items[root->first_pointer],
                     root->pointer_count);
    }
    return log->next.begin(log->next.context, catalog, err);
}

static bool log_block(void *context, const struct heap_block *block, struct error *err)
{
    struct log *log = context;
    buffer_printf(&log->text, "%" PRIx64 " %" PRIu64 " %u %d", block->address, block->size,
                  block->type, block->is_text);
    log_pointers(&log->text, block->pointers, block->pointer_count);
    return log->next.block(log->next.context, block, err);
}

static bool log_end(void *context, struct error *err)
{
    const struct log *log = context;
    return log->next.end(log->next.context, err);
}

static void assert_reads_back(const struct made_heap *heap)
{
    struct graph *graphs[] = {graph_new(), graph_new()};
    struct log given = {.next = graph_consumer(graphs[0])};
    struct log read = {.next = graph_consumer(graphs[1])};
    struct error err;
    made_feed(heap, (struct heap_consumer){log_begin, log_block, NULL, log_end, &given});
    made_write(heap, "made.hprof");
    ck_assert_msg(
        dump_read_through("made.hprof",
                          (struct heap_consumer){log_begin, log_block, NULL, log_end, &read},
                          graphs[1], json_object(), &err),
        "%s", err.message);
    size_t same = 0;
    while (same < given.text.size && given.text.data[same] == read.text.data[same]) {
        same++;
    }
    size_t shown = same - min_u64(same, 60);
    ck_assert_msg(same == given.text.size && same == read.text.size, "%.200s\nbecame %.200s",
                  given.text.data + shown, read.text.data + shown);
}

static void add_root(struct made_heap *heap, struct heap_root root, uint64_t offset, size_t count)
{
    root.first_pointer = heap->catalog.pointers.count;
    root.pointer_count = count;
    ck_assert(ARRAY_PUSH(&heap->catalog.roots, root));
    for (size_t i = 0; i < count; i++) {
        ck_assert(ARRAY_PUSH(&heap->catalog.pointers,
                             (struct heap_pointer){offset + 24 * i, heap->catalog.lowest, 0}));
    }
}

START_TEST(the_catalog_is_kept_with_its_names_where_no_file_gives_them)
{
    struct made_heap heap = made_heap_new();
    struct heap_catalog *catalog = &heap.catalog;
    uint64_t block = made_block(&heap, 64, 1, REACH_LIVE);
    ck_assert(ARRAY_PUSH(&catalog->modules,
                         (struct heap_module){0x1000, 0x90000, 0x1000, "/absent/app", "abcdef"}));
    /* A mangled name would stand for "int". */
    catalog->types.items[1].name = "i";
    ck_assert(ARRAY_PUSH(&catalog->types.items[1].frames, (struct heap_frame){0x2008, "load"}));
    struct heap_thread thread = {.tid = 77, .name = "w\xc3\xb6rker"};
    ck_assert(ARRAY_PUSH(&thread.frames, (struct heap_frame){0x2100, "app+0x1100"}) &&
              ARRAY_PUSH(&thread.frames, (struct heap_frame){0x2008, "load"}) &&
              ARRAY_PUSH(&thread.registers, (struct frame_registers){0x7000000, 8, {block}}) &&
              ARRAY_PUSH(&thread.tls, (struct heap_tls){0x1000, 0x6000000}) &&
              ARRAY_PUSH(&catalog->threads, thread));
    *id_map_slot(&catalog->borrowed, block) = 1;
    add_root(&heap, (struct heap_root){ROOT_MAPPING, 0, 0, 0x5000000, "anonymous", 0, 0, false}, 8,
             3);
    add_root(&heap, (struct heap_root){ROOT_FRAME, 0, 1, 0x7000000, "", 0, 0, false}, 16, 2);
    add_root(&heap, (struct heap_root){ROOT_TLS, 0, 0, 0x6000000, "", 0, 0, false}, 0, 1);
    add_root(&heap, (struct heap_root){.start = 0x3004, .name = "packed"}, 4, 2);
    add_root(&heap, (struct heap_root){.start = 0x4000, .name = "app+0x3000"}, 0, 300);
    add_root(&heap, (struct heap_root){.start = 0x4000 + 24 * 300, .name = "table"}, 8, 300);
    made_add_details(&heap, 1);
    assert_reads_back(&heap);
}
END_TEST

START_TEST(every_block_keeps_its_offsets_and_whether_it_is_text)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        /* The largest fill the writer's buffer several times. */
        struct made_heap heap = made_random_heap(seed, seed < 4 ? 1000 : 40000, 4);
        if (seed > 0) {
            made_add_details(&heap, seed);
        }
        assert_reads_back(&heap);
    }
}
END_TEST

START_TEST(pointers_in_an_arrays_last_words_return_to_their_places)
{
    struct made_heap heap = made_heap_new();
    uint64_t target = made_block(&heap, 16, 0, REACH_LIVE);
    /* Each of the first four and the last four words has a pointer or none. */
    for (unsigned pattern = 0; pattern < 512; pattern++) {
        made_block(&heap, 520, 0, REACH_LIVE);
        for (unsigned word = 0; word < 65; word++) {
            unsigned bit = word < 4 ? word : word > 60 ? word - 57 : 8;
            if ((pattern >> bit & 1) != 0) {
                made_pointer(&heap, heap.blocks.count - 1, UINT64_C(8) * word,
                             target + (word % 2) * 16);
            }
        }
    }
    made_block(&heap, GIB + 4096, 0, REACH_LIVE);
    const uint64_t offsets[] = {8,          GIB / 2 + 64, GIB / 2 + 72, GIB / 2 + 80,
                                GIB + 4080, GIB + 4088};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        made_pointer(&heap, heap.blocks.count - 1, offsets[i], target);
    }
    made_add_details(&heap, 1);
    assert_reads_back(&heap);
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_catalog_is_kept_with_its_names_where_no_file_gives_them,
                     every_block_keeps_its_offsets_and_whether_it_is_text,
                     pointers_in_an_arrays_last_words_return_to_their_places);
}
