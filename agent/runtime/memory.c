/* The agent's allocator. A block of up to 4 KiB, with its header, comes from a slab of equal blocks
 * whose size is a power of two. A larger block gets a mapping of its own. Every mapping is on a
 * list, so that the agent's memory can be told from the host's, and one recursive lock guards the
 * lists. A child that was forked while another thread held that lock starts a new generation of
 * lists.
 */
#include "agent/runtime/memory.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/runtime/mapper.h"
#include "common/array.h"
#include "common/os/subject.h"
#include "common/os/system.h"

enum {
    MIN_BLOCK_SHIFT = 5,
    SIZE_CLASSES = 8,
    LISTS = SIZE_CLASSES + 1,
    SLAB_BYTES = 32 * 1024,
    SPARE_MAPPINGS = 16
};

enum pool {
    POOL_LASTING,
    POOL_SCRATCH,
    POOLS
};

/* Begins every mapping: a slab of equal blocks, or one large block. In a core file, the CLI knows
 * the agent's memory by the first three members. */
struct span {
    struct span *next;
    struct span *previous;
    size_t bytes;
    size_t block_bytes; /* 0 for a large block */
    size_t live;
    char *fresh;
    struct header *recycled;
    uint32_t generation;
    enum pool pool;
};

struct header {
    struct span *span;
    struct header *next_recycled;
};

/* For each pool, one list a size class, slabs with room first; the last list holds the large
 * blocks. */
static struct span *lists[POOLS * LISTS];
static size_t span_count;
static uint32_t generation;
static _Atomic uint64_t failures;

void memory_after_fork(void)
{
    if (!mapper_reset_lock()) {
        /* The lists may be half changed. What they hold stays valid, and is never freed. */
        memset(lists, 0, sizeof lists);
        span_count = 0;
        generation++;
    }
}

uint64_t memory_failures(void)
{
    return failures;
}

static enum pool current_pool(void)
{
    return mapper_is_scratch() ? POOL_SCRATCH : POOL_LASTING;
}

static struct span **list_for(enum pool pool, size_t block_bytes)
{
    int size_class =
        block_bytes == 0 ? SIZE_CLASSES : __builtin_ctzll(block_bytes) - MIN_BLOCK_SHIFT;
    return &lists[(int)pool * LISTS + size_class];
}

/* The lists are rings, so that a full slab goes to the back in one step. */
static void link_first(struct span *span)
{
    struct span **list = list_for(span->pool, span->block_bytes);
    span->next = *list != NULL ? *list : span;
    span->previous = *list != NULL ? (*list)->previous : span;
    span->next->previous = span;
    span->previous->next = span;
    *list = span;
    span_count++;
}

static void unlink_span(struct span *span)
{
    struct span **list = list_for(span->pool, span->block_bytes);
    span->previous->next = span->next;
    span->next->previous = span->previous;
    if (*list == span) {
        *list = span->next != span ? span->next : NULL;
    }
    span_count--;
}

static struct span *map_span(size_t bytes, size_t block_bytes)
{
    struct span *span = mapper_map(bytes);
    if (span == NULL) {
        return NULL;
    }
    *span = (struct span){.bytes = bytes,
                          .block_bytes = block_bytes,
                          .fresh = (char *)(span + 1),
                          .generation = generation,
                          .pool = current_pool()};
    link_first(span);
    return span;
}

static bool is_full(const struct span *slab)
{
    return slab->recycled == NULL &&
           slab->fresh + slab->block_bytes > (const char *)slab + slab->bytes;
}

static struct header *take_small(size_t needed)
{
    size_t block_bytes = (size_t)1 << MIN_BLOCK_SHIFT;
    while (block_bytes < needed) {
        block_bytes *= 2;
    }
    struct span **list = list_for(current_pool(), block_bytes);
    struct span *slab =
        *list != NULL && !is_full(*list) ? *list : map_span(SLAB_BYTES, block_bytes);
    if (slab == NULL) {
        return NULL;
    }
    struct header *header = slab->recycled;
    if (header != NULL) {
        slab->recycled = header->next_recycled;
        memset(header, 0, block_bytes);
    } else {
        header = (struct header *)slab->fresh;
        slab->fresh += block_bytes;
    }
    header->span = slab;
    slab->live++;
    if (is_full(slab)) {
        *list = slab->next;
    }
    return header;
}

static size_t large_span_bytes(size_t size)
{
    return align_up(sizeof(struct span) + sizeof(struct header) + size, system_page_size());
}

static struct header *take_large(size_t size)
{
    struct span *span = map_span(large_span_bytes(size), 0);
    if (span == NULL) {
        return NULL;
    }
    struct header *header = (struct header *)(span + 1);
    header->span = span;
    return header;
}

static void *counted(struct header *header)
{
    failures += header == NULL ? 1 : 0;
    return header != NULL ? header + 1 : NULL;
}

void *memory_alloc(size_t size)
{
    if (size > PTRDIFF_MAX) {
        return counted(NULL);
    }
    size_t needed = size + sizeof(struct header);
    memory_lock();
    struct header *header = needed <= (size_t)1 << (MIN_BLOCK_SHIFT + SIZE_CLASSES - 1)
                                ? take_small(needed)
                                : take_large(size);
    memory_unlock();
    return counted(header);
}

void memory_free(void *block)
{
    struct header *header = block != NULL ? (struct header *)block - 1 : NULL;
    if (header == NULL || header->span->generation != generation) {
        return;
    }
    memory_lock();
    struct span *span = header->span;
    unlink_span(span);
    /* The last slab of a size stays, or each short-lived block would cost the host an mmap(). */
    if (span->block_bytes == 0 ||
        (--span->live == 0 && *list_for(span->pool, span->block_bytes) != NULL &&
         !is_full(*list_for(span->pool, span->block_bytes)))) {
        mapper_unmap(span, span->bytes);
    } else {
        header->next_recycled = span->recycled;
        span->recycled = header;
        link_first(span);
    }
    memory_unlock();
}

void memory_release_spare(void)
{
    memory_lock();
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        struct span *last = lists[i] != NULL ? lists[i]->previous : NULL;
        for (struct span *slab = lists[i], *next = NULL; slab != NULL; slab = next) {
            next = slab != last ? slab->next : NULL;
            if (slab->live == 0) {
                unlink_span(slab);
                mapper_unmap(slab, slab->bytes);
            }
        }
    }
    memory_unlock();
}

void memory_drop_scratch(void)
{
    memory_lock();
    for (size_t i = (size_t)POOL_SCRATCH * LISTS; i < COUNT_OF(lists); i++) {
        while (lists[i] != NULL) {
            struct span *span = lists[i];
            unlink_span(span);
            mapper_unmap(span, span->bytes);
        }
    }
    memory_unlock();
}

static void *resize_large(struct span *span, size_t size)
{
    memory_lock();
    unlink_span(span);
    struct span *moved = mapper_grow(span, span->bytes, large_span_bytes(size));
    struct header *header = NULL;
    if (moved != NULL) {
        span = moved;
        span->bytes = large_span_bytes(size);
        header = (struct header *)(span + 1);
        header->span = span;
    }
    link_first(span);
    memory_unlock();
    return counted(header);
}

void *memory_resize(void *block, size_t size)
{
    if (block == NULL) {
        return memory_alloc(size);
    }
    struct span *span = ((struct header *)block - 1)->span;
    size_t room = (span->block_bytes > 0 ? span->block_bytes : span->bytes - sizeof *span) -
                  sizeof(struct header);
    if (size <= room) {
        return block;
    }
    if (span->block_bytes == 0 && span->generation == generation && size <= PTRDIFF_MAX) {
        return resize_large(span, size);
    }
    void *grown = memory_alloc(size);
    if (grown != NULL) {
        memcpy(grown, block, room);
        memory_free(block);
    }
    return grown;
}

bool subject_list_agent_memory(range_list *list)
{
    memory_lock();
    bool ok = ARRAY_RESERVE(list, span_count + SPARE_MAPPINGS);
    list->count = 0;
    for (size_t i = 0; ok && i < COUNT_OF(lists); i++) {
        for (const struct span *span = lists[i]; span != NULL;
             span = span->next != lists[i] ? span->next : NULL) {
            list->items[list->count++] =
                (struct range){(uintptr_t)span, (uintptr_t)span + span->bytes};
        }
    }
    memory_unlock();
    ranges_merge(list);
    return ok;
}

/* A stack's span is a page for the header, the guard page, and the stack. */
void *memory_alloc_stack(size_t size)
{
    size_t page = system_page_size();
    memory_lock();
    struct span *span = map_span(align_up(size, page) + 2 * page, 0);
    memory_unlock();
    if (span == NULL) {
        return counted(NULL);
    }
    ((struct header *)(span + 1))->span = span;
    mapper_guard_stack((char *)span + 2 * page, size);
    return (char *)span + 2 * page;
}

void memory_free_stack(void *stack)
{
    if (stack != NULL) {
        struct span *span = (struct span *)((char *)stack - 2 * system_page_size());
        memory_free((struct header *)(span + 1) + 1);
    }
}
