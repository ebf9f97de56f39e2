/* The inspected process's memory map, cut where its owners change, with what is resident in each
 * part.
 */
#pragma once

#include "common/allocators/allocator.h"

enum region_kind {
    REGION_HEAP,
    REGION_STACK,
    REGION_FILE,
    REGION_SHARED,
    REGION_ANONYMOUS,
    REGION_AGENT,
    REGION_KINDS
};

struct region {
    struct range range;
    enum region_kind kind;
    const struct mapping *mapping;
    uint64_t arena;                   /* of a heap */
    const struct host_thread *thread; /* of a stack */
    uint64_t rss_bytes;
};

struct regions {
    ARRAY(struct region) list; /* by address */
    struct maps maps;
    struct host_threads threads;
    struct heap_survey survey;
    bool lacks_rss;  /* as a core file does */
    bool has_survey; /* without one, the heap is among the anonymous regions */
    struct error survey_failure;
};

/* `regions` starts zeroed. Call regions_free() whatever the result. */
bool regions_read(struct regions *regions, struct error *err);
void regions_free(struct regions *regions);
/* As in the keys of `resident`, such as "stacks". */
const char *regions_kind_name(enum region_kind kind);
/* For the end of a note on `survey_failure`: what else finds the heap, or "". */
const char *regions_snapshot_remark(const struct regions *regions);
