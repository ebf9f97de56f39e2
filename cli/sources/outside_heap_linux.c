/* A stripped program does not say where malloc() is. But glibc's malloc.c is one object file, and
 * nothing else refers to its main arena, so the references to that address mark out its code.
 */
#include "cli/sources/outside_heap.h"

#include <string.h>
#include <sys/syscall.h>

#include "cli/attach/frame.h"
#include "cli/sources/allocators.h"
#include "cli/sources/engine.h"
#include "common/allocators/glibc/glibc.h"
#include "common/text.h"

enum {
    PROBES = 3,
    PIECE_BYTES = 256 * 1024,
    MAX_GAP_BYTES = 16384,
    /* The first functions of malloc.c are given their arena, and do not name it. */
    LEAD_BYTES = 8192,
    TRAIL_BYTES = 256,
    CALLER_WORDS = 12,
    STRICT_LOOKS = 32,
};

struct cluster {
    struct range range;
    size_t references;
};

struct clusters {
    struct cluster last;
    struct cluster largest; /* the linker puts rarely used functions elsewhere */
};

static void add_reference(struct clusters *clusters, uint64_t address)
{
    struct cluster *last = &clusters->last;
    if (last->references == 0 || address - last->range.end > MAX_GAP_BYTES) {
        *last = (struct cluster){{address, address}, 0};
    }
    last->range.end = address;
    if (++last->references > clusters->largest.references) {
        clusters->largest = *last;
    }
}

/* An operand gives an address by its distance from the instruction's end, or as it is. */
static void find_references(struct source *source, struct range code, uint64_t arena, char *piece,
                            struct clusters *clusters)
{
    int32_t operand = 0;
    for (uint64_t at = code.start; at < code.end; at += PIECE_BYTES - sizeof operand + 1) {
        size_t size = source->read(source, at, piece, min_u64(code.end - at, PIECE_BYTES));
        for (size_t i = 0; i + sizeof operand <= size; i++) {
            memcpy(&operand, piece + i, sizeof operand);
            uint64_t value = (uint64_t)(int64_t)operand;
            if (at + i + sizeof operand + value == arena || value == arena) {
                add_reference(clusters, at + i);
            }
        }
    }
}

/* With too few references to go by, this returns all the code of the arena's module. */
static struct range find_malloc_code(struct source *source, uint64_t arena)
{
    const struct mapping *data = maps_find(&source->maps, arena);
    char *piece = memory_alloc(PIECE_BYTES);
    struct clusters clusters = {0};
    struct range all = {UINT64_MAX, 0};
    for (size_t i = 0; data != NULL && i < source->maps.list.count; i++) {
        const struct mapping *mapping = &source->maps.list.items[i];
        if (!mapping->executable || mapping->inode != data->inode) {
            continue;
        }
        all = (struct range){min_u64(all.start, mapping->start), mapping->end};
        if (piece != NULL) {
            find_references(source, (struct range){mapping->start, mapping->end}, arena, piece,
                            &clusters);
        }
    }
    memory_free(piece);
    struct range found = clusters.largest.range;
    return clusters.largest.references > 1
               ? (struct range){found.start - LEAD_BYTES, found.end + TRAIL_BYTES}
               : all;
}

bool outside_heap_probe(struct outside_heap *heap, struct error *err)
{
    static struct image image; /* the engine keeps it */
    const struct glibc_layout *layout = NULL;
    struct error unknown;
    /* The process may change what is being probed. */
    for (int i = 0; i < PROBES && !heap->is_readable; i++) {
        if (!maps_read(&heap->source->maps, heap->target->folder, "maps", err) ||
            !engine_open(heap->source, heap->target->process.pid, &image, err)) {
            return false;
        }
        const struct allocator *allocator = allocator_active();
        bool is_glibc = allocator->walk == glibc_walk;
        layout = is_glibc ? glibc_layout(&unknown) : NULL;
        heap->is_readable = is_glibc ? layout != NULL : allocators_can_walk();
    }
    heap->has_arenas = layout != NULL;
    if (heap->has_arenas) {
        heap->malloc_code = find_malloc_code(heap->source, layout->main_arena);
    }
    return true;
}

bool outside_heap_is_unlocked(struct outside_heap *heap)
{
    struct error ignored;
    arena_list arenas = {0};
    cache_open(heap->source);
    const struct glibc_layout *layout = glibc_layout(&ignored);
    bool ok = layout != NULL && arena_list_all(layout, &arenas, &ignored);
    heap->locked.count = 0;
    for (size_t i = 0; ok && i < arenas.count; i++) {
        /* An arena begins with its lock. */
        ok = peek_int(arenas.items[i]) == 0 || ARRAY_PUSH(&heap->locked, arenas.items[i]);
    }
    ARRAY_FREE(&arenas);
    return ok && heap->locked.count == 0;
}

static bool was_called_by_malloc(const struct outside_heap *heap, uint64_t sp)
{
    uint64_t words[CALLER_WORDS];
    size_t count = heap->source->read(heap->source, sp, words, sizeof words) / sizeof *words;
    for (size_t i = 0; i < count; i++) {
        if (range_holds(heap->malloc_code, words[i])) {
            return true;
        }
    }
    return false;
}

bool outside_heap_is_in_malloc(const struct host_thread *thread, void *context)
{
    const struct outside_heap *heap = context;
    const struct cpu_registers *registers = &thread->registers;
    if (frame_is_in_wait(registers)) {
        return false;
    }
    long call = cpu_syscall(registers);
    bool maps_memory = call == SYS_brk || call == SYS_mmap || call == SYS_munmap ||
                       call == SYS_mremap || call == SYS_mprotect || call == SYS_madvise;
    /* A return address on the stack may be a stale one that never goes away. */
    bool trusts_stack = maps_memory || heap->looks < STRICT_LOOKS;
    return range_holds(heap->malloc_code, cpu_pc(registers)) ||
           (trusts_stack && was_called_by_malloc(heap, cpu_sp(registers)));
}

bool outside_heap_may_hold_lock(const struct host_thread *thread, void *context)
{
    const struct outside_heap *heap = context;
    uint64_t words[sizeof thread->registers.general / sizeof(uint64_t) + CALLER_WORDS] = {0};
    memcpy(words + CALLER_WORDS, &thread->registers.general, sizeof thread->registers.general);
    heap->source->read(heap->source, cpu_sp(&thread->registers), words,
                       CALLER_WORDS * sizeof *words);
    for (size_t i = 0; i < heap->locked.count; i++) {
        for (size_t at = 0; at < COUNT_OF(words); at++) {
            if (words[at] == heap->locked.items[i]) {
                return outside_heap_is_in_malloc(thread, context);
            }
        }
    }
    return false;
}

bool outside_heap_has_lone_user(struct outside_heap *heap)
{
    const struct host_thread *lone = NULL;
    const struct host_threads *threads = &heap->source->threads;
    for (size_t i = 0; i < threads->list.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        /* libc knows nothing of io_uring's workers. */
        if (thread->is_gone || thread->is_agent || text_starts_with(thread->name, "iou-")) {
            continue;
        }
        if (lone != NULL) {
            return false;
        }
        lone = thread;
    }
    return lone != NULL && (!lone->stopped || outside_heap_is_in_malloc(lone, heap));
}
