/* What the walkers share: the search of a module's globals, and the search for blocks that a thread
 * may have been allocating or freeing when the process was stopped.
 */
#pragma once

#include "common/allocators/walker.h"

/* Each of these includes the ones before it. */
enum probe_need {
    PROBE_READABLE,
    PROBE_PRIVATE,
    PROBE_WRITABLE
};

/* Ask this before following a word that may be anything. [vvar], devices and shared files never
 * count, since a read of them can do harm. */
bool probe_has_memory(const struct image *image, uint64_t address, uint64_t size,
                      enum probe_need need);

static inline bool probe_can_read(const struct image *image, uint64_t address, uint64_t size)
{
    return probe_has_memory(image, address, size, PROBE_WRITABLE);
}

/* Goes through the module's globals that are not 0, by ascending address, until `matches` returns
 * true. Returns that word's address, or 0. */
uint64_t probe_globals(const struct image *image, const struct image_module *module,
                       bool (*matches)(void *context, uint64_t address), void *context);

/* Call it when a part of a heap is missing from the image. It adds a note for a core, or if the
 * program has kept memory out of snapshots; otherwise a thread was merely moving that part. */
void probe_note_missing(struct image *image, const char *allocator);

/* The thread's general registers, as words that peek.h can read. */
struct range probe_registers(const struct host_thread *thread);
/* Whether a thread in this system call, other than futex, may have come from an allocator. */
bool probe_is_allocators_call(long number);

/* The addresses that threads inside an allocator have in their registers and on their stacks. It
 * starts zeroed but for `has_spin_locks`. Call in_flight_free() whatever the result. */
struct in_flight {
    /* The allocator's locks are Abseil's, which are told by how a thread waits, not by where they
     * lie. `far` then has the busy threads alone. */
    bool has_spin_locks;
    size_t unseen_threads; /* of the busy ones, those whose registers are not known */
    size_t busy_threads;   /* that may have been inside the allocator */
    size_t lost_threads;   /* that may have been, in the parent of a forked process */
    address_list near;     /* the busy ones' registers, and the words of their innermost frames */
    address_list far;      /* the same of all threads, and of many frames */
};

/* False if there is no memory. */
bool in_flight_read(struct in_flight *flight, const struct image *image,
                    const struct image_module *module);
/* Whether `near` or `far` has a word in this range. */
bool in_flight_has(const address_list *words, uint64_t start, uint64_t size);
/* Says that `blocks` were kept alive, if there are any. */
void in_flight_note(struct image *image, const char *allocator, uint64_t blocks);
void in_flight_free(struct in_flight *flight);
