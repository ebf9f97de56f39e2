/* What the walkers share: the search of a module's globals, and what the
 * threads may have had in their hands when the process was stopped.
 */
#pragma once

#include "common/allocators/walker.h"

/* Only private, writable memory counts: a read of [vvar] or of a device can do harm. */
bool probe_can_read(const struct image *image, uint64_t address, uint64_t size);

/* Goes through the module's globals that are not 0, by ascending address, until `matches` returns
 * true. Returns that word's address, or 0. */
uint64_t probe_globals(const struct image *image, const struct image_module *module,
                       bool (*matches)(void *context, uint64_t address), void *context);

/* Whether a thread in this system call, other than futex, may have come from an allocator. */
bool probe_is_allocators_call(long number);

/* Starts zeroed. Call in_flight_free() whatever the result. */
struct in_flight {
    size_t busy_threads; /* that may have been inside the allocator */
    size_t lost_threads; /* that may have been, in the parent of a forked process */
    address_list near;   /* the busy ones' registers, and the words of their innermost frames */
    address_list far;    /* the same of all threads, and of many frames */
};

/* False if there is no memory. */
bool in_flight_read(struct in_flight *flight, const struct image *image,
                    const struct image_module *module);
/* Whether `near` or `far` has a word in this range. */
bool in_flight_has(const address_list *words, uint64_t start, uint64_t size);
/* Says that `blocks` were kept alive, if there are any. */
void in_flight_note(struct image *image, const char *allocator, uint64_t blocks);
void in_flight_free(struct in_flight *flight);
