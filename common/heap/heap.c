#include "common/heap/heap.h"

#include "common/heap/dead_threads.h"
#include "common/heap/tls.h"

enum {
    TLS_ENTRY_BYTES = 16
};

/* glibc allocates a table of TLS blocks for each of our threads, and only we point to it. It holds
 * the thread-local data of the allocators that the thread has called in libraries opened later. */
static void withdraw_tls_table(struct heap *heap, uint64_t pointer)
{
    struct heap_visitor visitor = index_visitor(&heap->index);
    struct block_ref table;
    if (pointer == 0 || !index_find(&heap->index, peek_word(tls_table_slot(pointer)), &table)) {
        return;
    }
    /* An entry is a block and what to free for it. The length and a counter come first. */
    uint64_t entries = min_u64(peek_word(table.address) + 2,
                               visitor.size_at(visitor.context, table.address) / TLS_ENTRY_BYTES);
    for (uint64_t i = 2; i < entries; i++) {
        uint64_t entry = table.address + i * TLS_ENTRY_BYTES;
        uint64_t allocated = peek_word(entry + HEAP_WORD_BYTES);
        struct block_ref data;
        if (index_find(&heap->index, peek_word(entry), &data) &&
            (data.address == allocated || data.address == peek_word(entry))) {
            visitor.withdraw(visitor.context, data.address);
        }
    }
    visitor.withdraw(visitor.context, table.address);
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
