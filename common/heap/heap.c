#include "common/heap/heap.h"

#include <string.h>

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
    *heap = (struct heap){.image = image, .coverage.listed.allocator = allocator};
    heap->interval_bytes = image->origins != NULL ? image->origins->interval_bytes : FIGURE_UNKNOWN;
    pages_open(&heap->pages, true);
}

/* For an allocator that is known to be there, though no module's symbols showed it. */
static void add_other(struct coverage *coverage, const struct allocator *other)
{
    bool is_known = other->module == NULL && strcmp(coverage->listed.allocator, other->name) == 0;
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        is_known = is_known || strcmp(coverage->unlisted[i].allocator, other->name) == 0;
    }
    if (!is_known && coverage->unlisted_count < MAX_UNLISTED_HEAPS) {
        coverage->unlisted[coverage->unlisted_count++] =
            (struct heap_name){other->name, other->module};
    }
}

bool heap_find_roots(struct heap *heap, struct error *err)
{
    const struct image *image = heap->image;
    if (!index_seal(&heap->index, err)) {
        return false;
    }
    for (size_t i = 0; i < image->agent_threads.count; i++) {
        withdraw_tls_table(heap, image->agent_threads.items[i]);
    }
    dead_threads_each(image, withdraw_inherited_table, heap);
    if (!roots_find(image, &heap->index, &heap->roots, err) ||
        (heap->is_complete && !leftovers_find(image, &heap->index, &heap->partial, err))) {
        return false;
    }
    coverage_find(&heap->coverage, image, &heap->roots, &heap->tracked, heap->index.bytes);
    for (size_t i = 0; allocator_other(i) != NULL; i++) {
        add_other(&heap->coverage, allocator_other(i));
    }
    return true;
}

void heap_note_unlisted(const struct heap *heap)
{
    const struct coverage *coverage = &heap->coverage;
    if (coverage->unlisted_count == 0) {
        return;
    }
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
