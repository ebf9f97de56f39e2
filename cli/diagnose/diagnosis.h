/* What the files that make findings share: the verdict in the making, and the figures behind it. */
#pragma once

#include <sys/types.h>

#include "protocol/json.h"

struct diagnosis {
    json_t *findings;
    const json_t *stats;    /* a result of native_stats, with the `heaps` of a snapshot */
    const json_t *blocks;   /* as findings_put() takes it */
    uint64_t rss_bytes;     /* for a core, the memory that it tells of */
    uint64_t notable_bytes; /* anything smaller, except a leak, gets no finding */
    const char *target;     /* as the user would write it */
    pid_t pid;
    bool is_core;
};

/* Adds a finding, whose summary is the formatted text, and returns it. */
json_t *diagnosis_add(const struct diagnosis *diagnosis, const char *kind, uint64_t bytes,
                      const char *format, ...) PRINTF_LIKE(4, 5);
/* The figure stats[group][key], or 0. */
uint64_t diagnosis_figure(const struct diagnosis *diagnosis, const char *group, const char *key);
/* Returns `text`, or "" for a core file. */
const char *diagnosis_if_running(const struct diagnosis *diagnosis, const char *text);

/* An entry of `heaps`, or NULL past the last. The first serves malloc(). */
const json_t *stats_heap(const json_t *stats, size_t index);
bool stats_list_several_heaps(const json_t *stats);
/* Whether `heap_resident` has every listed heap in it, and not only glibc's. */
bool stats_have_measured_heaps(const json_t *stats);
/* If not, malloc's heap is counted among the anonymous memory. */
bool stats_tell_heap_apart(const json_t *stats);
