#include "agent/heap/heap.h"

#include "agent/heap/unforked.h"
#include "agent/host/ended.h"
#include "agent/host/guest.h"
#include "agent/host/memory.h"

bool heap_check_walkable(struct error *err)
{
    const struct allocator *allocator = allocator_active();
    return allocator->walk != NULL || allocator_unsupported(allocator, "list the blocks of", err);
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
    if (!allocator_active()->walk(image, &visitor, &heap->totals, err) ||
        !index_seal(&heap->index, err)) {
        return false;
    }
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        withdraw_tls_table(heap, guest_pointer(role));
    }
    ended_each(image, withdraw_inherited_table, heap);
    return roots_find(image, &heap->index, &heap->roots, err) &&
           unforked_add_root(image, &heap->index, &heap->roots, err);
}
