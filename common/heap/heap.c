#include "common/heap/heap.h"

#include "common/heap/dead_threads.h"
#include "common/heap/tls.h"

/* glibc allocates a table of TLS blocks for each of our threads, and only we point to it. */
static void withdraw_tls_table(struct heap *heap, uint64_t pointer)
{
    struct block_ref block;
    if (pointer != 0 && index_find(&heap->index, peek_word(tls_table_slot(pointer)), &block)) {
        index_visitor(&heap->index).withdraw(&heap->index, block.address);
    }
}

/* A forked child has the tables of the agent's threads in its parent. */
static void withdraw_inherited_table(void *context, const struct dead_thread *thread)
{
    struct heap *heap = context;
    if (ranges_hold(&heap->image->agent_memory, thread->pointer)) {
        withdraw_tls_table(heap, thread->pointer);
    }
}

void heap_open(struct heap *heap, struct image *image, const char *allocator)
{
    *heap = (struct heap){.image = image, .coverage.listed[0].name.allocator = allocator};
    heap->interval_bytes = image->origins != NULL ? image->origins->interval_bytes : FIGURE_UNKNOWN;
    pages_open(&heap->pages, true);
}

void heap_withdraw_own_blocks(struct heap *heap)
{
    const struct image *image = heap->image;
    for (size_t i = 0; i < image->agent_threads.count; i++) {
        withdraw_tls_table(heap, image->agent_threads.items[i]);
    }
    dead_threads_each(image, withdraw_inherited_table, heap);
}
