#include "common/allocators/probe.h"

#include <inttypes.h>
#include <sys/syscall.h>

#include "common/heap/dead_threads.h"
#include "common/heap/modules.h"
#include "common/heap/pages.h"
#include "common/heap/progress.h"
#include "common/os/subject.h"

enum {
    WORD = sizeof(uint64_t),
    PLAIN_FUTEX_WAIT = 128, /* FUTEX_WAIT_PRIVATE; glibc's conditions use another operation */
    PLAIN_FUTEX_WAKE = 129,
    NEAR_BYTES = 256,
    FAR_BYTES = 16384 /* tcmalloc may unwind the stack while it holds a new span */
};

bool probe_has_memory(const struct image *image, uint64_t address, uint64_t size,
                      enum probe_need need)
{
    for (uint64_t at = address; address + size > address;) {
        const struct mapping *mapping = maps_find(&image->maps, at);
        if (mapping == NULL || !mapping->readable || !mapping_is_plain_memory(mapping) ||
            (need >= PROBE_PRIVATE && mapping->shared) ||
            (need >= PROBE_WRITABLE && !mapping->writable)) {
            return false;
        }
        if (address + size <= mapping->end) {
            return true;
        }
        at = mapping->end;
    }
    return false;
}

static uint64_t probe_range(struct range rest, bool (*matches)(void *context, uint64_t address),
                            void *context)
{
    uint64_t found = 0;
    /* Most of a program's large arrays, and of jemalloc's tree, was never touched. */
    struct pages pages;
    pages_open(&pages, true);
    for (struct range run; found == 0 && pages_next_run(&pages, &rest, MIB, &run);) {
        for (uint64_t at = align_up(run.start, WORD); found == 0 && at + WORD <= run.end;
             at += WORD) {
            found = peek_word(at) != 0 && matches(context, at) ? at : 0;
        }
        progress_report(0, 0, 0, 1);
    }
    pages_close(&pages);
    return found;
}

uint64_t probe_globals(const struct image *image, const struct image_module *module,
                       bool (*matches)(void *context, uint64_t address), void *context)
{
    uint64_t found = 0;
    for (size_t i = 0; i < module->header_count; i++) {
        struct range data = modules_data(module, i);
        for (size_t j = 0; found == 0 && data.start < data.end && j < image->maps.list.count; j++) {
            const struct mapping *mapping = &image->maps.list.items[j];
            struct range part = {max_u64(data.start, mapping->start),
                                 min_u64(data.end, mapping->end)};
            if (part.start < part.end && mapping->readable && mapping_is_plain_memory(mapping)) {
                found = probe_range(part, matches, context);
            }
        }
    }
    return found;
}

struct range probe_registers(const struct host_thread *thread)
{
    return peek_expose(&thread->registers, sizeof thread->registers);
}

/* The locks of gperftools' tcmalloc and of musl's malloc are globals. */
static bool waits_in_module(const struct host_thread *thread, const struct image_module *module)
{
    struct range words = probe_registers(thread);
    for (uint64_t at = words.start; at < words.end; at += WORD) {
        for (size_t i = 0; i < module->header_count; i++) {
            if (range_holds(modules_data(module, i), peek_word(at))) {
                return true;
            }
        }
    }
    return false;
}

static bool may_be_at_spin_lock(const struct host_thread *thread)
{
    struct range words = probe_registers(thread);
    for (uint64_t at = words.start; at < words.end; at += WORD) {
        uint32_t operation = (uint32_t)peek_word(at);
        if (operation == PLAIN_FUTEX_WAIT || operation == PLAIN_FUTEX_WAKE) {
            return true;
        }
    }
    return false;
}

static bool is_busy(const struct in_flight *flight, const struct host_thread *thread,
                    const struct image_module *module)
{
    if (thread->position != POSITION_EXACT) {
        return true;
    }
    if (!thread->seized) {
        return false; /* it is the one that asked for the snapshot */
    }
    switch (cpu_syscall(&thread->registers)) {
    case SYS_futex:
        return flight->has_spin_locks ? may_be_at_spin_lock(thread)
                                      : waits_in_module(thread, module);
    case SYS_restart_syscall: /* a wait with a time limit goes on so after a stop */
        return flight->has_spin_locks && may_be_at_spin_lock(thread);
    case -1:
        return true;
    default:
        return probe_is_allocators_call(cpu_syscall(&thread->registers));
    }
}

void probe_note_missing(struct image *image, const char *allocator)
{
    if (image->missing_anonymous_bytes != 0 || subject_is_core()) {
        image_note(image,
                   COVERAGE_NOTE "partial: some blocks of %s are not listed, because their memory "
                                 "is missing; the program may have marked it %s",
                   allocator, subject_is_core() ? "MADV_DONTDUMP" : "MADV_DONTFORK");
    }
}

bool probe_is_allocators_call(long number)
{
    switch (number) {
    case SYS_brk:
    case SYS_clock_gettime:
    case SYS_getcpu:
    case SYS_madvise:
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_munmap:
    case SYS_sched_yield:
    /* The thread that dumps core may have come from the allocator, by abort() or a handler. */
    case SYS_kill:
    case SYS_rt_sigprocmask:
    case SYS_tgkill:
    case SYS_tkill:
        return true;
    default:
        return false;
    }
}

static bool add_words(address_list *list, const struct image *image, struct range words)
{
    for (uint64_t at = words.start; at + WORD <= words.end; at += WORD) {
        uint64_t word = peek_word(at);
        if (word != 0 && maps_find(&image->maps, word) != NULL && !ARRAY_PUSH(list, word)) {
            return false;
        }
    }
    return true;
}

static bool add_thread(address_list *list, const struct image *image,
                       const struct host_thread *thread, uint64_t below, uint64_t above)
{
    uint64_t sp = align_down(cpu_sp(&thread->registers), WORD);
    const struct mapping *stack = maps_find(&image->maps, sp);
    struct range frames = {0};
    if (stack != NULL && stack->readable) {
        frames = (struct range){sp - min_u64(below, sp - stack->start),
                                sp + min_u64(above, stack->end - sp)};
    }
    return add_words(list, image, probe_registers(thread)) && add_words(list, image, frames);
}

static void count_lost(void *flight, const struct dead_thread *thread)
{
    (void)thread;
    ((struct in_flight *)flight)->lost_threads++;
}

bool in_flight_read(struct in_flight *flight, const struct image *image,
                    const struct image_module *module)
{
    for (size_t i = 0; i < image->threads->list.count; i++) {
        const struct host_thread *thread = &image->threads->list.items[i];
        if (thread->is_agent || thread->is_gone) {
            continue;
        }
        bool busy = is_busy(flight, thread, module);
        uint64_t below = busy ? cpu_red_zone_bytes : 0;
        flight->busy_threads += busy ? 1 : 0;
        flight->unseen_threads += thread->position != POSITION_EXACT ? 1 : 0;
        if (thread->position != POSITION_EXACT || (flight->has_spin_locks && !busy)) {
            continue;
        }
        if ((busy && !add_thread(&flight->near, image, thread, below, NEAR_BYTES)) ||
            !add_thread(&flight->far, image, thread, below, FAR_BYTES)) {
            return false;
        }
    }
    dead_threads_each(image, count_lost, flight);
    ARRAY_SORT(&flight->near, array_compare_keys);
    ARRAY_SORT(&flight->far, array_compare_keys);
    return true;
}

bool in_flight_has(const address_list *words, uint64_t start, uint64_t size)
{
    size_t rank = ARRAY_RANK(words, start + size - 1);
    return rank > 0 && words->items[rank - 1] >= start;
}

void in_flight_note(struct image *image, const char *allocator, uint64_t blocks)
{
    if (blocks > 0) {
        image_note(image,
                   "%" PRIu64 " block%s may have been changing hands inside %s; such blocks count "
                   "as reachable, which can hide the newest leaks",
                   blocks, blocks == 1 ? "" : "s", allocator);
    }
}

void in_flight_free(struct in_flight *flight)
{
    ARRAY_FREE(&flight->near);
    ARRAY_FREE(&flight->far);
}
