#include "agent/heap/heap.h"

#include "agent/host/guest.h"

bool heap_check_walkable(struct error *err)
{
    const struct allocator *allocator = allocator_active();
    return allocator->walk != NULL || allocator_unsupported(allocator, "list the blocks of", err);
}

/* glibc allocates a table of TLS blocks for each of our threads, and only we point to it. */
static void withdraw_own_blocks(struct heap *heap, const struct heap_visitor *visitor)
{
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        struct block_ref block;
        uint64_t pointer = guest_pointer(role);
        if (pointer != 0 &&
            index_find(&heap->index, peek_word(pointer + HEAP_WORD_BYTES), &block)) {
            visitor->withdraw(visitor->context, block.address);
        }
    }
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
    withdraw_own_blocks(heap, &visitor);
    return roots_find(image, &heap->index, &heap->roots, err);
}
