/* The few figures that the timeline, the jobs and `sample` read again and again. Call these under
 * the handlers' lock. A figure that cannot be read is FIGURE_UNKNOWN.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "agent/history/samples.h"
#include "agent/host/usage.h"

struct heap_reading {
    uint64_t in_use_bytes;
    uint64_t free_bytes;
    uint64_t reclaimable_bytes;
    uint64_t pinned_bytes;
    uint64_t age_ms; /* 0 unless it is an earlier reading */
};

extern const struct heap_reading reading_of_no_heap;

/* Takes the allocator's locks. Only `with_resident` has the last two figures, at a higher cost. */
struct heap_reading reading_heap(bool with_resident);
/* The same for clients that poll. Rather than take over 1% of the time, it repeats itself. */
struct heap_reading reading_heap_polled(bool with_resident);
/* After a lock of the allocator's was waited for in vain, it is left alone for a while. */
void reading_note_failure(const struct error *err);
bool reading_is_stuck(void);
struct usage reading_usage(void);
/* RSS and swap. */
uint64_t reading_held_bytes(const struct usage *usage);
struct memory_sample reading_as_sample(const struct usage *usage, const struct heap_reading *heap);
/* In a forked child. */
void reading_forget(void);
