/* Which threads may have been inside jemalloc when the snapshot was taken. */
#include <string.h>
#include <sys/syscall.h>

#include "common/allocators/jemalloc/walk.h"
#include "common/allocators/probe.h"
#include "common/heap/dead_threads.h"
#include "common/os/subject.h"

enum {
    /* How far up its stack a thread keeps an extent that it works on. A new large block waits there
     * while pages are purged. A slab is changed in a leaf function. */
    LARGE_REACH_BYTES = 4096,
    SLAB_REACH_BYTES = 256,
    CONDITION_BYTES = 48 /* of a pthread_cond_t */
};

static bool waits_for_its_lock(const struct walk *walk, const struct host_thread *thread)
{
    /* In a program that has jemalloc inside, most globals are not jemalloc's. */
    bool is_library = !range_holds(walk->module->range, walk->image->program_headers);
    struct range words = probe_registers(thread);
    for (uint64_t at = words.start; at < words.end; at += WORD) {
        if (metadata_holds(walk, peek_word(at), 1) ||
            (is_library && range_holds(walk->module->range, peek_word(at)))) {
            return true;
        }
    }
    return false;
}

/* A core file has no names of threads. jemalloc's background_thread_info_t has the thread's
 * pointer, and then the condition that it sleeps on. */
static bool is_background_thread(const struct walk *walk, const struct host_thread *thread)
{
    if (strcmp(thread->name, "jemalloc_bg_thd") == 0) {
        return true;
    }
    struct range words = probe_registers(thread);
    for (uint64_t at = words.start; thread->pointer != 0 && at < words.end; at += WORD) {
        uint64_t waited_on = align_down(peek_word(at), WORD);
        for (uint64_t back = WORD; back <= CONDITION_BYTES; back += WORD) {
            if (metadata_holds(walk, waited_on - back, WORD) &&
                peek_word(waited_on - back) == thread->pointer) {
                return true;
            }
        }
    }
    return false;
}

/* jemalloc calls the C library and the vDSO, and the profiler's hooks are in between. */
static bool runs_its_code(const struct walk *walk, uint64_t pc)
{
    const struct image_module *module = image_find_module(walk->image, pc);
    return module == NULL || module == walk->module || strstr(module->path, "libc.so") != NULL ||
           strstr(module->path, "libc-") != NULL || strstr(module->path, "libpthread") != NULL ||
           strstr(module->path, "ld-") != NULL || strcmp(module->path, "[vdso]") == 0 ||
           range_holds(module->range, subject_get().agent_code);
}

static bool is_busy(const struct walk *walk, const struct host_thread *thread)
{
    if (thread->position != POSITION_EXACT) {
        return true;
    }
    if (!thread->seized) {
        return false; /* it is the one that asked for the snapshot */
    }
    switch (cpu_syscall(&thread->registers)) {
    case -1:
        return runs_its_code(walk, cpu_pc(&thread->registers));
    case SYS_futex:
        return !is_background_thread(walk, thread) && waits_for_its_lock(walk, thread);
    default:
        return probe_is_allocators_call(cpu_syscall(&thread->registers));
    }
}

static struct range on_stack(const struct walk *walk, uint64_t sp, uint64_t start, uint64_t end)
{
    if (!walk_can_read(walk, sp, WORD)) {
        return (struct range){0};
    }
    const struct mapping *mapping = maps_find(&walk->image->maps, sp);
    return (struct range){walk_can_read(walk, start, WORD) ? start : mapping->start,
                          walk_can_read(walk, end - WORD, WORD) ? end : mapping->end};
}

/* For a moment, a block has no pointer but the one in its extent's descriptor. */
static void unsettle(struct walk *walk, struct range words, bool with_slabs)
{
    for (uint64_t at = words.start; at < words.end; at += WORD) {
        uint64_t descriptor = peek_word(at);
        struct extent *extent =
            metadata_holds(walk, descriptor, EXTENT_BITMAP) && descriptor % WORD == 0
                ? extents_at(walk, peek_word(descriptor + EXTENT_ADDRESS))
                : NULL;
        if (extent != NULL && extent->descriptor == descriptor &&
            (with_slabs || (peek_word(descriptor) & EXTENT_SLAB_BIT) == 0)) {
            extent->is_unsettled = true;
        }
    }
}

static void add_thread(struct walk *walk, uint64_t pointer, struct walk_thread thread)
{
    const struct facts *facts = walk->facts;
    uint64_t start = pointer + facts->state_offset - CACHE_REACH / 2;
    uint64_t bytes = CACHE_REACH;
    if (facts->locals_bytes != 0) {
        start = thread_locals_address(walk->image, facts->locals,
                                      &(struct host_thread){.pointer = pointer});
        bytes = facts->locals_bytes;
    }
    if (pointer != 0 && start != 0) {
        thread.state = (struct range){align_down(start, WORD), start + bytes};
        WALK_PUSH(walk, threads, thread);
    }
}

/* The agent's threads are not stopped, and in a forked child the parent's other threads stopped
 * wherever they were. */
static void add_rootless(struct walk *walk, uint64_t pointer)
{
    add_thread(walk, pointer, (struct walk_thread){.is_busy = true, .is_rootless = true});
}

static void add_ended(void *walk, const struct dead_thread *thread)
{
    add_rootless(walk, thread->pointer);
}

void busy_find(struct walk *walk)
{
    const struct host_threads *threads = walk->image->threads;
    for (size_t i = 0; i < threads->list.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        if (thread->is_agent || thread->is_gone) {
            continue;
        }
        bool busy = is_busy(walk, thread);
        walk->busy_threads += busy ? 1 : 0;
        add_thread(walk, thread->pointer, (struct walk_thread){.is_busy = busy});
        if (busy && thread->position == POSITION_EXACT) {
            uint64_t sp = align_down(cpu_sp(&thread->registers), WORD);
            unsettle(walk, probe_registers(thread), true);
            unsettle(walk, on_stack(walk, sp, sp - cpu_red_zone_bytes, sp + SLAB_REACH_BYTES),
                     true);
            unsettle(walk, on_stack(walk, sp, sp, sp + LARGE_REACH_BYTES), false);
        }
    }
    dead_threads_each(walk->image, add_ended, walk);
    for (size_t i = 0; i < walk->image->agent_threads.count; i++) {
        add_rootless(walk, walk->image->agent_threads.items[i]);
    }
    ARRAY_SORT(&walk->threads, array_compare_keys);
}
