#include "agent/heap/heap.h"

#include <string.h>

#include "agent/heap/unforked.h"
#include "agent/host/ended.h"
#include "agent/host/guest.h"
#include "agent/host/memory.h"
#include "agent/host/tls.h"
#include "agent/track/sampler.h"
#include "protocol/coverage.h"

bool heap_prepare(struct error *err)
{
    const struct allocator *allocator = allocator_active();
    if (allocator->prepare_walk != NULL) {
        allocator->prepare_walk();
    }
    if (allocator->walk == NULL && !tracked_exists(err)) {
        return false;
    }
    if (allocator->walk == NULL || (allocator->prepare_walk != NULL && sampler_state() != NULL)) {
        tracked_prepare();
    }
    return true;
}

/* `err` comes with the reason why the walk failed, which goes into a note or into the error. */
static bool fall_back(struct image *image, struct error *err)
{
    struct error cause = *err;
    if (tracked_exists(err)) {
        image_note(image, "%s's heap cannot be walked: %s", allocator_active()->name,
                   cause.message);
        return true;
    }
    struct error lack = *err;
    error_set(err, ERROR_UNSUPPORTED, "%s; its heap cannot be walked: %s", lack.message,
              cause.message);
    return error_hint(err, "%s", lack.hint);
}

static bool list_blocks(struct heap *heap, struct error *err)
{
    const struct allocator *allocator = allocator_active();
    struct heap_visitor visitor = index_visitor(&heap->index);
    if (allocator->walk != NULL) {
        heap->is_complete = allocator->walk(heap->image, &visitor, &heap->totals, err);
        if (heap->is_complete || allocator->prepare_walk == NULL ||
            err->code != ERROR_UNSUPPORTED) {
            return heap->is_complete;
        }
        if (!fall_back(heap->image, err)) {
            return false;
        }
    }
    return tracked_walk(heap->image, &visitor, &heap->tracked, &heap->totals, err);
}

/* glibc allocates a table of TLS blocks for each of our threads, and only we point to it. */
static void withdraw_tls_table(struct heap *heap, uint64_t pointer)
{
    struct block_ref block;
    if (pointer != 0 && index_find(&heap->index, peek_word(tls_table_slot(pointer)), &block)) {
        index_visitor(&heap->index).withdraw(&heap->index, block.address);
    }
}

struct ownership {
    uint64_t address;
    bool is_ours;
};

static void check_owner(void *context, uint64_t start, uint64_t end)
{
    struct ownership *ownership = context;
    ownership->is_ours |= range_holds((struct range){start, end}, ownership->address);
}

/* A forked child has the tables of the agent's threads in its parent. */
static void withdraw_inherited_table(void *context, const struct ended_thread *thread)
{
    struct ownership ownership = {thread->pointer, false};
    memory_each_mapping(check_owner, &ownership);
    withdraw_tls_table(context, ownership.is_ours ? thread->pointer : 0);
}

/* For an allocator that the agent can call, though no module's symbols showed it. */
static void add_other(struct coverage *coverage, const char *allocator)
{
    bool is_known = strcmp(coverage->listed.allocator, allocator) == 0;
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        is_known = is_known || strcmp(coverage->unlisted[i].allocator, allocator) == 0;
    }
    if (!is_known && coverage->unlisted_count < MAX_UNLISTED_HEAPS) {
        coverage->unlisted[coverage->unlisted_count++] = (struct heap_name){allocator, NULL};
    }
}

static void note_unlisted(const struct heap *heap)
{
    const struct coverage *coverage = &heap->coverage;
    struct buffer note = {0};
    buffer_printf(&note, "%sonly %s's blocks are listed, and the process also has",
                  heap->is_complete ? COVERAGE_NOTE "partial: " : "", coverage->listed.allocator);
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        buffer_printf(&note, "%s %s", i > 0 ? "," : "", coverage->unlisted[i].allocator);
        if (coverage->unlisted[i].module != NULL) {
            buffer_printf(&note, " in %s", coverage->unlisted[i].module);
        }
    }
    if (coverage->unexamined_bytes != FIGURE_UNKNOWN) {
        buffer_printf(&note, "; %s of anonymous memory is in no listed heap",
                      units_bytes(coverage->unexamined_bytes).text);
    }
    image_note(heap->image, "%s", buffer_text(&note));
    buffer_free(&note);
}

static void find_coverage(struct heap *heap)
{
    struct coverage *coverage = &heap->coverage;
    coverage->listed.allocator = allocator_active()->name;
    coverage_find(coverage, heap->image, &heap->roots, &heap->tracked, heap->index.bytes);
    for (size_t i = 0; allocator_other(i) != NULL; i++) {
        add_other(coverage, allocator_other(i)->name);
    }
    if (!heap->is_complete) {
        double percent = 0;
        tracked_note(heap->image, heap->index.blocks, heap->index.bytes);
        if (heap->index.bytes > heap->totals.in_use_bytes &&
            !tracked_percent(heap->index.bytes, &percent)) {
            heap->totals.in_use_bytes = FIGURE_UNKNOWN;
        }
    }
    if (coverage->unlisted_count > 0) {
        note_unlisted(heap);
    }
}

bool heap_load(struct heap *heap, struct image *image, struct error *err)
{
    *heap = (struct heap){.image = image};
    heap->interval_bytes =
        sampler_state() != NULL ? sampler_state()->options.interval : FIGURE_UNKNOWN;
    pages_open(&heap->pages, true);
    if (!list_blocks(heap, err) || !index_seal(&heap->index, err)) {
        return false;
    }
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        withdraw_tls_table(heap, guest_pointer(role));
    }
    ended_each(image, withdraw_inherited_table, heap);
    if (!roots_find(image, &heap->index, &heap->roots, err) ||
        (heap->is_complete && !leftovers_find(image, &heap->index, &heap->partial, err))) {
        return false;
    }
    /* Before any root is added that lies in our own memory. */
    find_coverage(heap);
    return unforked_add_root(image, &heap->index, &heap->roots, err);
}

static json_t *push_heap(json_t *list, struct heap_name name)
{
    json_t *entry = json_push_object(list);
    json_put_text(entry, "allocator", name.allocator);
    if (name.module != NULL) {
        json_put_text(entry, "module", name.module);
    }
    return entry;
}

void heap_put_coverage(const struct heap *heap, json_t *result)
{
    const struct coverage *coverage = &heap->coverage;
    const char *if_walked = coverage->unlisted_count > 0 ? "partial" : "complete";
    json_put_text(result, "coverage", heap->is_complete ? if_walked : tracked_coverage());
    double percent = 0;
    if (!heap->is_complete && tracked_percent(heap->index.bytes, &percent)) {
        json_put_real(result, "coverage_percent", percent);
        json_put_figure(result, "heap_in_use_bytes", heap->totals.in_use_bytes);
    }
    json_put_figure(result, "unexamined_bytes", coverage->unexamined_bytes);
    json_t *listed = push_heap(json_put_array(result, "heaps"), coverage->listed);
    json_put_figure(listed, "blocks", heap->index.blocks);
    json_put_figure(listed, "bytes", heap->index.bytes);
    json_t *others = coverage->unlisted_count > 0 ? json_put_array(result, "unlisted_heaps") : NULL;
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        push_heap(others, coverage->unlisted[i]);
    }
}
