#include "common/heap/dead_threads.h"

#include <string.h>

#include "common/heap/pages.h"
#include "common/os/system.h"

#define MAX_GUARD_BYTES (64 * KIB)
#define MAX_STACK_BYTES (64 * MIB)

bool dead_threads_find_stack(const struct image *image, uint64_t pointer, pid_t tid,
                             struct range *stack)
{
    const struct mapping *mapping = maps_find(&image->maps, pointer);
    if (mapping == NULL || pointer % HEAP_WORD_BYTES != 0) {
        return false;
    }
    size_t bytes = min_u64(THREAD_BLOCK_BYTES, mapping->end - pointer);
    return threads_find_stack(image->threads, pointer, tid, peek_view(pointer, bytes),
                              bytes / HEAP_WORD_BYTES, stack);
}

static bool holds_word(const struct image *image, uint64_t address, uint64_t word)
{
    const struct mapping *mapping = maps_find(&image->maps, address);
    return mapping != NULL && mapping->readable && mapping->writable && !mapping->shared &&
           address % HEAP_WORD_BYTES == 0 && peek_word(address) == word;
}

/* glibc links the control blocks that it keeps in rings. The links' offset differs between
 * versions, so any two words count whose targets lie elsewhere and point back. */
static bool is_linked(const struct image *image, const struct dead_thread *thread)
{
    uint64_t end = min_u64(tls_extent(thread->pointer, 0).end, thread->stack.end);
    for (uint64_t at = thread->pointer; at + 2 * (uint64_t)HEAP_WORD_BYTES <= end;
         at += HEAP_WORD_BYTES) {
        uint64_t next = peek_word(at);
        if (!range_holds(thread->stack, next) && holds_word(image, next + HEAP_WORD_BYTES, at) &&
            holds_word(image, peek_word(at + HEAP_WORD_BYTES), at)) {
            return true;
        }
    }
    return false;
}

/* One word of a control block holds its own address. */
static bool search(const struct image *image, struct pages *pages, struct range rest,
                   struct dead_thread *thread)
{
    uint64_t offset = tls_mark_offset(image->threads->robust_offset);
    struct range run;
    while (pages_next_run(pages, &rest, 1, &run)) {
        for (uint64_t at = run.start + offset % tls_block_alignment; at < run.end;
             at += tls_block_alignment) {
            if (peek_word(at) == at &&
                dead_threads_find_stack(image, at - offset, 0, &thread->stack)) {
                thread->pointer = at - offset;
                return true;
            }
        }
    }
    return false;
}

static bool is_guard_of(const struct mapping *below, const struct mapping *mapping)
{
    return below->end == mapping->start && !below->readable &&
           below->end - below->start <= MAX_GUARD_BYTES;
}

typedef void dead_thread_visitor(void *context, const struct dead_thread *thread);

/* A link that does not point back ends the walk, so it ends at `head` at the latest. */
static void follow_ring(const struct image *image, struct pages *pages, uint64_t head,
                        dead_thread_visitor *visit, void *context)
{
    for (uint64_t last = head, link = peek_word(head);
         link != head && holds_word(image, link + HEAP_WORD_BYTES, last);
         last = link, link = peek_word(link)) {
        const struct mapping *mapping = maps_find(&image->maps, link);
        struct dead_thread thread = {.is_kept_by_libc = true};
        if (mapping == NULL || !mapping->readable) {
            return;
        }
        struct range near = {
            max_u64(mapping->start, align_down(link - THREAD_BLOCK_BYTES, tls_block_alignment)),
            min_u64(mapping->end, link + THREAD_BLOCK_BYTES)};
        if (search(image, pages, near, &thread) && link - thread.pointer < THREAD_BLOCK_BYTES &&
            threads_has_ended(image->threads, thread.pointer)) {
            visit(context, &thread);
        }
    }
}

/* From glibc 2.42 a guard has no mapping of its own, so the maps no longer tell one stack from the
 * next. The heads of the rings are in the loader's data by then. */
static void follow_rings(const struct image *image, struct pages *pages, dead_thread_visitor *visit,
                         void *context)
{
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        if (strstr(module->path, "/ld-linux") == NULL) {
            continue;
        }
        for (const ElfW(Phdr) *segment = module->headers;
             segment < module->headers + module->header_count; segment++) {
            if (segment->p_type != PT_LOAD || (segment->p_flags & PF_W) == 0) {
                continue;
            }
            uint64_t end = module->bias + segment->p_vaddr + segment->p_memsz;
            for (uint64_t at = align_up(module->bias + segment->p_vaddr, HEAP_WORD_BYTES);
                 at + HEAP_WORD_BYTES < end; at += HEAP_WORD_BYTES) {
                follow_ring(image, pages, at, visit, context);
            }
        }
    }
}

void dead_threads_each(const struct image *image,
                       void (*visit)(void *context, const struct dead_thread *thread),
                       void *context)
{
    uint64_t top_bytes = align_up(tls_extent(0, image->threads->tls_bytes + TLS_SURPLUS_BYTES).end,
                                  system_page_size());
    struct pages pages;
    pages_open(&pages, true);
    follow_rings(image, &pages, visit, context);
    for (size_t i = 0; i < image->maps.list.count; i++) {
        const struct mapping *mapping = &image->maps.list.items[i];
        if (!mapping_is_anonymous(mapping) || !mapping->readable || !mapping->writable) {
            continue;
        }
        /* The block is at a stack's top, but the kernel merges a stack with what lies above. */
        struct range top = {mapping->end - min_u64(top_bytes, mapping->end - mapping->start),
                            mapping->end};
        struct range above_guard = {mapping->start,
                                    min_u64(mapping->end, mapping->start + MAX_STACK_BYTES)};
        struct dead_thread thread;
        bool found =
            search(image, &pages, top, &thread) || (i > 0 && is_guard_of(mapping - 1, mapping) &&
                                                    search(image, &pages, above_guard, &thread));
        if (found && threads_has_ended(image->threads, thread.pointer)) {
            thread.stack.end = min_u64(thread.stack.end, mapping->end);
            thread.is_kept_by_libc = is_linked(image, &thread);
            visit(context, &thread);
        }
    }
    pages_close(&pages);
}
