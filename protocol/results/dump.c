/* Sends a marked heap as a capture. The catalog comes first: the modules, the types, each thread
 * with its roots, and the notes. A type lists the sizes of its blocks, so one pass over the blocks
 * finds those, and a second sends each block with its pointers.
 */
#include "protocol/results/dump.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/heap/progress.h"
#include "common/heap/stacks.h"
#include "common/heap/thread_locals.h"
#include "common/heap/types.h"
#include "protocol/capture.h"

enum {
    PROGRESS_BLOCKS = 1 << 14,
    /* A page ahead, so that its address is translated in time too. */
    PREFETCH_BYTES = 4096,
    LOOKAHEAD_BLOCKS = 8,
    LOOKAHEAD_BYTES = 128,
    TEXT_SAMPLE_BYTES = 32,
    MIN_PAGE_BYTES = 4096,
};

struct module_locals {
    uint64_t module;
    struct thread_locals locals;
};

struct dump {
    struct heap *heap;
    struct capture_writer writer;
    struct type_table types;
    bool with_contents;
    bool is_profiled;
    size_t next_partial;
    ARRAY(struct module_locals) thread_locals;
    struct stack stack;
    struct heap_pointer pointers[HEAP_SPAN_BYTES / HEAP_WORD_BYTES];
};

/* Only a block of type 0 can keep its contents if it is large. */
static inline uint32_t type_of(struct dump *dump, struct block_ref block, uint64_t size)
{
    bool with_origin = dump->is_profiled && (!dump->with_contents || size <= HEAP_SMALL_BYTES);
    return with_origin ? types_with_origin(&dump->types, block)
                       : types_of_block(&dump->types, block);
}

static bool send_modules(struct dump *dump, struct error *err)
{
    const struct image *image = dump->heap->image;
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        capture_module(&dump->writer, module->range.start, module->range.end, module->bias,
                       module->path, module->build_id);
        struct module_locals entry = {.module = module->range.start};
        if (thread_locals_find(image, module, &entry.locals) &&
            !ARRAY_PUSH(&dump->thread_locals, entry)) {
            return error_no_memory(err);
        }
    }
    return true;
}

static bool send_types(struct dump *dump, struct error *err)
{
    const struct block_index *index = &dump->heap->index;
    if (!types_open(&dump->types, dump->heap, err)) {
        return false;
    }
    struct index_cursor cursor = {0};
    struct block_ref block;
    for (uint64_t done = 1; index_next(index, &cursor, &block); done++) {
        peek_prefetch(block.address + PREFETCH_BYTES);
        uint64_t size = index_size(index, block);
        uint32_t number = type_of(dump, block, size);
        struct heap_type *type = &dump->types.list.items[number];
        type->small_sizes |= size <= HEAP_SMALL_BYTES ? heap_size_bit(size) : 0;
        type->has_large = type->has_large || size > HEAP_SMALL_BYTES;
        if (done % PROGRESS_BLOCKS == 0) {
            progress_report(40, 45, done, index->blocks);
        }
    }
    for (size_t i = 0; i < dump->types.list.count; i++) {
        capture_type(&dump->writer, &dump->types.list.items[i]);
    }
    return !dump->types.failed || error_no_memory(err);
}

/* Goes on with `part`, and when that is used up, with the next part of `rest`. */
static bool next_root_stretch(struct heap *heap, struct range *rest, struct range *part,
                              struct range *stretch)
{
    while (!heap_next_stretch(heap, part, stretch)) {
        if (!heap_next_root_part(heap, rest, part)) {
            return false;
        }
    }
    return true;
}

/* A root without pointers is left out. */
static void send_root(struct dump *dump, struct heap_root root, struct range rest, const char *name)
{
    bool announced = false;
    struct range part = {0};
    struct range stretch;
    root.start = rest.start;
    while (next_root_stretch(dump->heap, &rest, &part, &stretch)) {
        for (uint64_t at = stretch.start; at < stretch.end; at += HEAP_WORD_BYTES) {
            struct block_ref target;
            uint64_t word = peek_word(at);
            if (!index_find(&dump->heap->index, word, &target) ||
                layouts_is_link(dump->heap->layouts, at, word, target) ||
                (!root.is_variable && layouts_is_spoken_for(dump->heap->layouts, word, target))) {
                continue;
            }
            if (!announced) {
                capture_root(&dump->writer, &root, name != NULL ? name : "");
            }
            announced = true;
            capture_pointer(&dump->writer, (struct heap_pointer){at - root.start, target.address,
                                                                 word - target.address});
        }
    }
}

/* A frame reaches up to the stack pointer of its caller. */
static void send_frames(struct dump *dump, struct heap_root root, struct range rest)
{
    const struct stack *stack = &dump->stack;
    for (; root.frame + 1 < stack->depth; root.frame++) {
        uint64_t end = align_down(stack->frames[root.frame + 1].sp, HEAP_WORD_BYTES);
        if (range_holds(rest, end)) {
            send_root(dump, root, (struct range){rest.start, end}, NULL);
            rest.start = end;
        }
    }
    send_root(dump, root, rest, NULL);
}

static int compare_by_thread(const void *left, const void *right)
{
    const struct root_range *first = left;
    const struct root_range *second = right;
    int order = compare_u64((uintptr_t)first->thread, (uintptr_t)second->thread);
    return order != 0 ? order : compare_u64(first->range.start, second->range.start);
}

/* A register that holds no address may hold a secret, as a block's contents may. */
static void send_registers(struct dump *dump, const struct frame_registers *all)
{
    struct frame_registers sent = {.sp = all->sp};
    for (unsigned number = 0; number < REGISTERS_NUMBERS; number++) {
        uint64_t value = 0;
        if (registers_get(all, number, &value) &&
            (dump->with_contents || maps_find(&dump->heap->image->maps, value) != NULL)) {
            registers_add(&sent, number, value);
        }
    }
    capture_registers(&dump->writer, &sent);
}

static void send_thread(struct dump *dump, const struct host_thread *thread)
{
    stacks_unwind(dump->heap->image, thread, &dump->stack);
    capture_thread(&dump->writer, (uint64_t)thread->tid, thread->name);
    bool has_registers = true;
    for (size_t i = 0; i < dump->stack.depth; i++) {
        const struct stack_frame *frame = &dump->stack.frames[i];
        capture_frame(&dump->writer, frame->pc);
        has_registers = has_registers && frame->registers.sp != 0;
        if (has_registers) {
            send_registers(dump, &frame->registers);
        }
    }
    for (size_t i = 0; i < dump->thread_locals.count; i++) {
        const struct module_locals *entry = &dump->thread_locals.items[i];
        uint64_t address = thread_locals_address(dump->heap->image, entry->locals, thread);
        if (address != 0) {
            capture_tls(&dump->writer, (struct heap_tls){entry->module, address});
        }
    }
}

static void send_threads_and_roots(struct dump *dump)
{
    root_list *roots = &dump->heap->roots;
    ARRAY_SORT(roots, compare_by_thread);
    const struct host_thread *thread = NULL;
    uint32_t threads = 0;
    for (const struct root_range *range = roots->items; range < roots->items + roots->count;
         range++) {
        if (range->thread != thread) {
            thread = range->thread;
            threads++;
            send_thread(dump, thread);
        }
        struct heap_root root = {.kind = range->kind, .thread = thread != NULL ? threads - 1 : 0};
        root.is_variable = roots_is_variable(range);
        if (range->kind == ROOT_FRAME && !root.is_variable) {
            send_frames(dump, root, range->range);
        } else {
            send_root(dump, root, range->range, range->name);
        }
        progress_report(45, 45, 0, 1);
    }
}

/* The words that may be pointers are gathered without a branch, which would be mispredicted. */
static void send_with_exact_pointers(struct dump *dump, struct heap_block *block)
{
    struct block_index *index = &dump->heap->index;
    struct range bounds = index->bounds;
    const uint64_t *words = peek_view(block->address, block->size);
    uint8_t places[HEAP_SPAN_BYTES / HEAP_WORD_BYTES];
    size_t candidates = 0;
    for (size_t i = 0; i < block->size / HEAP_WORD_BYTES; i++) {
        places[candidates] = (uint8_t)i;
        candidates += words[i] - bounds.start < bounds.end - bounds.start ? 1 : 0;
    }
    block->pointers = dump->pointers;
    for (size_t i = 0; i < candidates; i++) {
        uint64_t word = words[places[i]];
        if (index_region_of(index, word) != NULL) {
            dump->pointers[block->pointer_count++] =
                (struct heap_pointer){(uint64_t)places[i] * HEAP_WORD_BYTES, word, 0};
        }
    }
    capture_block(&dump->writer, block);
}

/* `layouts` is NULL where no word can be a link of the collector's. */
static void send_pointers(struct dump *dump, struct block_ref ref, struct range rest,
                          const struct layouts *layouts, struct heap_block *block)
{
    struct heap *heap = dump->heap;
    bool is_named = heap->layouts == NULL || layouts_is_named(heap->layouts, ref);
    struct range stretch;
    while (heap_next_stretch(heap, &rest, &stretch)) {
        for (uint64_t at = stretch.start; at < stretch.end; at += HEAP_WORD_BYTES) {
            struct block_ref target;
            uint64_t word = peek_word(at);
            /* An edge from a lost block would distort what the live ones retain. */
            if (index_find(&heap->index, word, &target) &&
                (block->reach == REACH_LIVE ? !heap_is_stale_link(heap, ref, at, target)
                                            : !heap_is_live(heap, target)) &&
                !layouts_is_link(layouts, at, word, target) &&
                (is_named || !layouts_is_spoken_for(heap->layouts, word, target))) {
                capture_pointer(&dump->writer,
                                (struct heap_pointer){at - block->address, target.address,
                                                      word - target.address});
                block->pointer_count++;
            }
        }
    }
}

static void send_with_any_pointers(struct dump *dump, struct block_ref ref, struct range words,
                                   struct heap_block *block)
{
    capture_block(&dump->writer, block);
    send_pointers(dump, ref, words, dump->heap->layouts, block);
}

static void send_by_layout(struct dump *dump, struct block_ref ref, struct heap_block *block)
{
    const struct layouts *layouts = dump->heap->layouts;
    const struct layout *layout = layouts_of(layouts, ref);
    block->is_text = block->is_text && layout->type == 0;
    capture_block(&dump->writer, block);
    struct layout_cursor words = layouts_begin(layout, block->address, block->size);
    for (struct range run; layouts_next(&words, &run);) {
        send_pointers(dump, ref, run, layout->type == 0 ? layouts : NULL, block);
    }
}

static inline bool is_printable(uint64_t word)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    /* A tab or a line's end is text too. */
    return ((word | (word - '\t' * ones)) & 0x80 * ones) == 0;
}

/* The first word may be a header, as in redis's strings. A short text has nothing after it. */
static inline bool starts_as_text(const struct heap_block *block)
{
    size_t size = min_u64(block->size, TEXT_SAMPLE_BYTES);
    /* Only the page of the first word is known to be readable. */
    if (block->address % MIN_PAGE_BYTES + size > MIN_PAGE_BYTES) {
        return false;
    }
    const uint64_t *words = peek_view(block->address, size);
    if (block->size < UINT64_C(2) * TEXT_SAMPLE_BYTES) {
        return is_printable(words[0]) || (size > HEAP_WORD_BYTES && is_printable(words[1]));
    }
    return is_printable(words[1]) && is_printable(words[2]) && is_printable(words[3]);
}

static void send_block(struct dump *dump, struct block_ref ref)
{
    struct heap *heap = dump->heap;
    struct heap_block block = {.address = ref.address,
                               .size = index_size(&heap->index, ref),
                               .reach = heap_reach(heap, ref)};
    block.type = type_of(dump, ref, block.size);
    block.is_text = starts_as_text(&block);
    if (dump->next_partial < heap->partial.count &&
        heap->partial.items[dump->next_partial].address == block.address) {
        send_with_any_pointers(dump, ref, heap->partial.items[dump->next_partial++].words, &block);
    } else if (heap->layouts != NULL) {
        send_by_layout(dump, ref, &block);
    } else if (heap_points_exactly(heap, ref, block.size)) {
        send_with_exact_pointers(dump, &block);
    } else {
        send_with_any_pointers(dump, ref, (struct range){block.address, block.address + block.size},
                               &block);
    }
    if (dump->with_contents && heap_block_has_contents(&block)) {
        for (uint64_t done = 0; done < block.size; done += PEEK_VIEW_BYTES) {
            size_t size = min_u64(block.size - done, PEEK_VIEW_BYTES);
            capture_contents(&dump->writer, peek_view(block.address + done, size), size);
        }
    }
}

__attribute__((always_inline)) static inline void prefetch_next(const struct heap *heap,
                                                                struct index_cursor *ahead)
{
    struct block_ref block;
    if (!index_next(&heap->index, ahead, &block)) {
        return;
    }
    peek_prefetch(block.address + PREFETCH_BYTES);
    peek_prefetch(block.address + PREFETCH_BYTES + 64);
    if (heap->layouts == NULL && !heap_points_exactly(heap, block, LOOKAHEAD_BYTES)) {
        uint64_t size = min_u64(index_size(&heap->index, block), LOOKAHEAD_BYTES);
        index_prefetch(&heap->index, (struct range){block.address, block.address + size});
    }
}

static void send_blocks(struct dump *dump)
{
    const struct block_index *index = &dump->heap->index;
    struct heap_catalog totals = {.blocks = index->blocks,
                                  .bytes = index->bytes,
                                  .lowest = index->bounds.start,
                                  .highest = index->bounds.end,
                                  .has_contents = dump->with_contents};
    capture_summary(&dump->writer, &totals);
    struct index_cursor cursor = {0};
    struct block_ref block;
    uint64_t next_report = 0;
    uint64_t first = 0;
    struct index_cursor ahead = {0};
    for (int i = 0; i < LOOKAHEAD_BLOCKS; i++) {
        prefetch_next(dump->heap, &ahead);
    }
    for (uint64_t done = 0; !dump->writer.failed && index_next(index, &cursor, &block); done++) {
        prefetch_next(dump->heap, &ahead);
        send_block(dump, block);
        if (done >= next_report || block.address - first > 16 * MIB) {
            progress_report(45, 100, done, index->blocks);
            next_report = done + PROGRESS_BLOCKS;
            first = block.address;
        }
    }
}

/* The formats have no field for these figures, so they travel as notes. */
static void send_figure(struct dump *dump, const char *key, uint64_t value)
{
    char note[96];
    if (value != FIGURE_UNKNOWN) {
        snprintf(note, sizeof note, "figure: %s=%" PRIu64, key, value);
        capture_note(&dump->writer, note, strlen(note));
    }
}

/* The file gets the same notes as the command's result. */
static void send_notes(struct dump *dump)
{
    for (const char *note = buffer_text(&dump->heap->image->notes); strchr(note, '\n') != NULL;
         note = strchr(note, '\n') + 1) {
        capture_note(&dump->writer, note, strcspn(note, "\n"));
    }
    send_figure(dump, "unexamined_bytes", dump->heap->coverage.unexamined_bytes);
    send_figure(dump, "interval_bytes", dump->heap->interval_bytes);
}

bool dump_capture(struct heap *heap, uint64_t version, bool with_contents, struct sink sink,
                  struct error *err)
{
    struct dump dump = {.heap = heap,
                        .with_contents = with_contents,
                        .is_profiled = heap->interval_bytes != FIGURE_UNKNOWN};
    if (!capture_begin(&dump.writer, version, sink, err)) {
        return false;
    }
    if (!send_modules(&dump, err) || !send_types(&dump, err)) {
        return false;
    }
    send_threads_and_roots(&dump);
    ARRAY_FREE(&dump.thread_locals);
    capture_borrowed(&dump.writer, &heap->borrowed);
    send_notes(&dump);
    send_blocks(&dump);
    return capture_end(&dump.writer, err);
}
