/* The timeline's samples, in a fixed space. When it is full, neighbours merge: the older they are,
 * the more of them. So no stretch of time is ever dropped.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    SAMPLES_CAPACITY = 4096
};

/* One reading; a figure that it lacks is FIGURE_UNKNOWN. The peaks also cover the readings that
 * were merged into it. */
struct memory_sample {
    uint64_t time_ms; /* on a clock that never steps back */
    uint64_t rss_bytes;
    uint64_t rss_peak_bytes;
    uint64_t swap_bytes;
    uint64_t heap_in_use_bytes;
    uint64_t heap_peak_bytes;
    uint64_t heap_free_bytes;
    uint64_t threads;
};

/* Starts zeroed. Oldest first. */
struct samples {
    size_t count;
    struct memory_sample items[SAMPLES_CAPACITY];
};

void samples_add(struct samples *samples, const struct memory_sample *sample);
