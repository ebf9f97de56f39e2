#include "agent/heap/heap.h"

#include "agent/heap/unforked.h"
#include "agent/host/ended.h"
#include "agent/host/guest.h"
#include "agent/host/memory.h"
#include "agent/host/tls.h"
#include "agent/track/sampler.h"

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

bool heap_load(struct heap *heap, struct image *image, struct error *err)
{
    *heap = (struct heap){.image = image};
    pages_open(&heap->pages, true);
    if (!list_blocks(heap, err) || !index_seal(&heap->index, err)) {
        return false;
    }
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        withdraw_tls_table(heap, guest_pointer(role));
    }
    ended_each(image, withdraw_inherited_table, heap);
    if (!heap->is_complete) {
        tracked_note(image, heap->index.blocks, heap->index.bytes);
    }
    return roots_find(image, &heap->index, &heap->roots, err) &&
           unforked_add_root(image, &heap->index, &heap->roots, err);
}

void heap_put_coverage(const struct heap *heap, json_t *result)
{
    double percent = 0;
    json_put_text(result, "coverage", heap->is_complete ? "complete" : tracked_coverage());
    if (!heap->is_complete && tracked_percent(heap->index.bytes, &percent)) {
        json_put_real(result, "coverage_percent", percent);
        json_put_figure(result, "heap_in_use_bytes", heap->totals.in_use_bytes);
    }
}

bool heap_next_root_part(const struct heap *heap, struct range *rest, struct range *part)
{
    const range_list *blocks = &heap->tracked;
    size_t next = ARRAY_RANK(blocks, rest->start);
    /* No two of them touch, so a gap follows each. */
    part->start = next > 0 ? max_u64(rest->start, blocks->items[next - 1].end) : rest->start;
    part->end = next < blocks->count ? min_u64(rest->end, blocks->items[next].start) : rest->end;
    rest->start = part->end;
    return part->start < part->end;
}
