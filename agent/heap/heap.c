#include "agent/heap/heap.h"

#include "agent/heap/unforked.h"
#include "agent/host/ended.h"
#include "agent/host/guest.h"
#include "agent/host/memory.h"

static bool is_walkable(void)
{
    return allocator_active()->walk != NULL;
}

bool heap_prepare(struct error *err)
{
    return is_walkable() || tracked_prepare(err);
}

/* glibc allocates a table of TLS blocks for each of our threads, and only we point to it. */
static void withdraw_tls_table(struct heap *heap, uint64_t pointer)
{
    struct block_ref block;
    if (pointer != 0 && index_find(&heap->index, peek_word(pointer + HEAP_WORD_BYTES), &block)) {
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
    struct heap_visitor visitor = index_visitor(&heap->index);
    bool listed = is_walkable() ? allocator_active()->walk(image, &visitor, &heap->totals, err)
                                : tracked_walk(image, &visitor, &heap->tracked, &heap->totals, err);
    if (!listed || !index_seal(&heap->index, err)) {
        return false;
    }
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        withdraw_tls_table(heap, guest_pointer(role));
    }
    ended_each(image, withdraw_inherited_table, heap);
    if (!is_walkable()) {
        tracked_note(image, heap->index.blocks, heap->index.bytes);
    }
    return roots_find(image, &heap->index, &heap->roots, err) &&
           unforked_add_root(image, &heap->index, &heap->roots, err);
}

void heap_put_coverage(const struct heap *heap, json_t *result)
{
    double percent = 0;
    json_put_text(result, "coverage", is_walkable() ? "complete" : tracked_coverage());
    if (!is_walkable() && tracked_percent(heap->index.bytes, &percent)) {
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
