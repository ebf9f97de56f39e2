#include "common/allocators/allocator.h"

bool allocator_unsupported(const struct allocator *allocator, const char *what, struct error *err)
{
    error_set(err, ERROR_UNSUPPORTED, "%s %s, and hpcmd cannot %s that allocator",
              allocator == allocator_active() ? "malloc is served by" : "the process also has",
              allocator->name, what);
    return error_hint(err, "native_stats shows the kernel's figures for any allocator");
}

bool allocator_read_stats(const struct allocator *allocator, struct heap_stats *stats,
                          struct error *err)
{
    *stats = (struct heap_stats){.system_bytes = FIGURE_UNKNOWN,
                                 .in_use_bytes = FIGURE_UNKNOWN,
                                 .free_bytes = FIGURE_UNKNOWN,
                                 .mapped_blocks = FIGURE_UNKNOWN,
                                 .mapped_bytes = FIGURE_UNKNOWN,
                                 .reclaimable_bytes = FIGURE_UNKNOWN,
                                 .pinned_bytes = FIGURE_UNKNOWN};
    return allocator->read_stats != NULL
               ? allocator->read_stats(allocator, stats, err)
               : allocator_unsupported(allocator, "read the statistics of", err);
}

void allocator_free_stats(struct heap_stats *stats)
{
    ARRAY_FREE(&stats->arenas);
    ARRAY_FREE(&stats->size_classes);
}

bool allocator_scan(const struct allocator *allocator, struct heap_scan *scan, uint64_t deadline_ns,
                    struct error *err)
{
    scan->is_done = allocator->scan == NULL;
    return scan->is_done || allocator->scan(scan, deadline_ns, err);
}

void allocator_end_scan(const struct allocator *allocator, struct heap_scan *scan)
{
    if (allocator->end_scan != NULL) {
        allocator->end_scan(scan);
    }
    *scan = (struct heap_scan){.for_survey = scan->for_survey};
}
