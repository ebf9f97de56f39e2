#include "agent/exit_check/report.h"

#include <string.h>

#include "agent/exit_check/notes.h"
#include "agent/runtime/memory.h"
#include "agent/track/sampler.h"
#include "common/heap/modules.h"
#include "common/heap/stacks.h"
#include "protocol/origin.h"
#include "protocol/results/results.h"

/* The lost blocks by allocation stack. In a snapshot; never freed. */
struct losses {
    struct heap heap;
    ARRAY(uint32_t) sites; /* 0 stands for the blocks without a stack */
    ARRAY(struct leak_count) counts;
    struct id_map by_site; /* from a site plus one to its place in those, plus one */
};

static size_t skip_agent(const struct image *image, const struct stack *stack, size_t at)
{
    for (; at < stack->depth; at++) {
        const struct image_module *module = image_find_module(image, stack->frames[at].pc);
        if (module == NULL || !modules_is_agent(module)) {
            break;
        }
    }
    return at;
}

/* The first frame outside the agent and exit(). */
static size_t find_caller(const struct image *image, const struct stack *stack,
                          struct range exit_code)
{
    const struct image_module *libc = image_find_module(image, exit_code.start);
    size_t first = skip_agent(image, stack, 0);
    for (size_t at = first;
         at < stack->depth && image_find_module(image, stack->frames[at].pc) == libc; at++) {
        if (range_holds(exit_code, stack->frames[at].pc)) {
            return skip_agent(image, stack, at + 1);
        }
    }
    return first;
}

/* How deep the thread's own stack is in use. A signal's stack is a root as a whole. */
static uint64_t find_depth(const struct image *image, const struct stack *stack, size_t caller)
{
    /* A function that calls another has nothing in its red zone. */
    uint64_t sp = stack->frames[caller].sp + cpu_red_zone_bytes;
    const struct mapping *own = maps_find(&image->maps, stack->frames[stack->depth - 1].sp);
    for (size_t at = caller + 1; stack->complete && at < stack->depth; at++) {
        uint64_t outer = stack->frames[at].sp;
        if (maps_find(&image->maps, outer) == own &&
            (outer < sp - cpu_red_zone_bytes || maps_find(&image->maps, sp) != own)) {
            sp = outer;
        }
    }
    return sp;
}

/* The frames of exit() and of the agent lie where those of main() and its callees were, and the
 * words that they have not written would keep the last leaks alive. So the thread is put back to
 * where the program called. */
static void rewind_thread(const struct image *image, const struct ending *ending,
                          struct host_thread *thread)
{
    cpu_from_context(&thread->registers, &ending->context);
    struct stack *stack = memory_alloc(sizeof *stack);
    if (stack == NULL) {
        return;
    }
    stacks_unwind(image, thread, stack);
    size_t at = find_caller(image, stack, ending->exit_code);
    if (at >= stack->depth || stack->frames[at].registers.known != cpu_preserved_registers) {
        return;
    }
    const struct stack_frame *caller = &stack->frames[at];
    memset(&thread->registers.general, 0, sizeof thread->registers.general);
    cpu_set_position(&thread->registers, caller->pc, find_depth(image, stack, at));
    memcpy(thread->vectors, caller->registers.values, sizeof caller->registers.values);
    thread->vector_bytes = sizeof caller->registers.values;
}

static const struct sample *sample_of(const struct heap *heap, uint64_t address)
{
    return heap->image->origins != NULL ? live_set_find_frozen(address) : NULL;
}

static bool count_lost(struct losses *losses)
{
    struct heap *heap = &losses->heap;
    struct index_cursor cursor = {0};
    struct block_ref block;
    while (index_next(&heap->index, &cursor, &block)) {
        enum reach reach = heap_reach(heap, block);
        if (reach == REACH_LIVE) {
            continue;
        }
        const struct sample *sample = sample_of(heap, block.address);
        uint32_t site = sample != NULL ? sample->site : 0;
        uint64_t *place = id_map_slot(&losses->by_site, (uint64_t)site + 1);
        if (place == NULL) {
            return false;
        }
        if (*place == 0) {
            if (!ARRAY_PUSH(&losses->sites, site) ||
                !ARRAY_PUSH(&losses->counts, (struct leak_count){0})) {
                return false;
            }
            *place = losses->sites.count;
        }
        struct leak_count *count = &losses->counts.items[*place - 1];
        uint64_t size = sample != NULL ? sample->size : index_size(&heap->index, block);
        if (reach == REACH_LEAKED) {
            count->direct_blocks++;
            count->direct_bytes += size;
        } else {
            count->indirect_blocks++;
            count->indirect_bytes += size;
        }
    }
    return true;
}

static bool put_sites(const struct losses *losses, json_t *result)
{
    const struct image *image = losses->heap.image;
    for (size_t i = 0; i < losses->sites.count; i++) {
        struct heap_type type = {0};
        uint32_t id = losses->sites.items[i];
        if (id != 0 && !image->origins->add_frames(image, id, &type)) {
            return false;
        }
        struct leak_count count = losses->counts.items[i];
        json_t *site = origin_add(result, &type, count.direct_blocks + count.indirect_blocks,
                                  count.direct_bytes + count.indirect_bytes);
        json_put_figure(site, "direct_blocks", count.direct_blocks);
        json_put_figure(site, "direct_bytes", count.direct_bytes);
        json_put_figure(site, "indirect_blocks", count.indirect_blocks);
        json_put_figure(site, "indirect_bytes", count.indirect_bytes);
        ARRAY_FREE(&type.frames);
    }
    if (losses->sites.count > 0) {
        results_put_modules(result, image);
    }
    json_put_figure(result, "dropped_samples",
                    sampler_state() != NULL ? sampler_state()->dropped : FIGURE_UNKNOWN);
    return true;
}

static bool revive(struct heap *heap, struct block_ref block, range_list *unread)
{
    heap->index.cells.items[block.bit / CELL_GRANULES].live |= index_mask(block.bit);
    return ARRAY_PUSH(
        unread, (struct range){block.address, block.address + index_size(&heap->index, block)});
}

static bool revive_targets(struct heap *heap, range_list *unread)
{
    while (unread->count > 0) {
        struct range rest = unread->items[--unread->count];
        struct range stretch;
        while (heap_next_stretch(heap, &rest, &stretch)) {
            for (uint64_t at = stretch.start; at < stretch.end; at += HEAP_WORD_BYTES) {
                struct block_ref target;
                if (index_find(&heap->index, peek_word(at), &target) &&
                    !heap_is_live(heap, target) && !revive(heap, target, unread)) {
                    return false;
                }
            }
        }
    }
    return true;
}

/* As for LeakSanitizer, what a suppressed block holds is no leak either. */
static bool revive_suppressed(struct losses *losses, const char *is_suppressed)
{
    struct heap *heap = &losses->heap;
    struct index_cursor cursor = {0};
    struct block_ref block;
    range_list unread = {0};
    while (index_next(&heap->index, &cursor, &block)) {
        if (heap_is_live(heap, block)) {
            continue;
        }
        const struct sample *sample = sample_of(heap, block.address);
        uint64_t site = sample != NULL ? sample->site : 0;
        if (is_suppressed[id_map_get(&losses->by_site, site + 1) - 1] == 1 &&
            !(revive(heap, block, &unread) && revive_targets(heap, &unread))) {
            return false;
        }
    }
    return true;
}

static bool fail_to_talk(struct error *err)
{
    return error_set(err, ERROR_IO, "its report did not reach hpcmd");
}

static bool follow_suppressions(struct losses *losses, int fd, struct error *err)
{
    size_t count = losses->sites.count;
    char *is_suppressed = memory_alloc(count);
    if (is_suppressed == NULL) {
        return error_no_memory(err);
    }
    if (!notes_read(fd, is_suppressed, count)) {
        return fail_to_talk(err);
    }
    if (memchr(is_suppressed, 1, count) == NULL) {
        return true;
    }
    size_t bytes = count * sizeof *losses->counts.items;
    memset(losses->counts.items, 0, bytes);
    if (!revive_suppressed(losses, is_suppressed) || !count_lost(losses)) {
        return error_no_memory(err);
    }
    return notes_write(fd, losses->counts.items, bytes) || fail_to_talk(err);
}

bool report_send(struct image *image, const struct ending *ending, json_t *result,
                 struct error *err)
{
    for (size_t i = 0; i < image->threads->list.count; i++) {
        if (image->threads->list.items[i].tid == ending->tid) {
            rewind_thread(image, ending, &image->threads->list.items[i]);
        }
    }
    uint64_t failures = memory_failures();
    struct losses losses = {0};
    if (!heap_load(&losses.heap, image, err) || !heap_mark(&losses.heap, err)) {
        return false;
    }
    bool ok = count_lost(&losses) && put_sites(&losses, result);
    results_put_coverage(result, &losses.heap);
    results_put_notes(result, image);
    struct buffer text = {0};
    json_append_to(&text, result);
    json_object_clear(result);
    if (!ok || memory_failures() != failures) {
        return error_no_memory(err);
    }
    int fd = notes_send_report(ending->ticket, text.data, text.size);
    if (fd < 0) {
        return fail_to_talk(err);
    }
    return losses.sites.count == 0 || follow_suppressions(&losses, fd, err);
}
