#include "common/heap/regions.h"

#include "common/allocators/walker.h"

const char *regions_kind_name(enum region_kind kind)
{
    static const char *const names[REGION_KINDS] = {"heap",   "stacks",    "files",
                                                    "shared", "anonymous", "agent"};
    return names[kind];
}

void regions_free(struct regions *regions)
{
    ARRAY_FREE(&regions->list);
    ARRAY_FREE(&regions->survey.areas);
    maps_free(&regions->maps);
    threads_free(&regions->threads);
}

const char *regions_snapshot_remark(const struct regions *regions)
{
    return regions->survey_failure.code == ERROR_UNSUPPORTED &&
                   walker_named(allocator_active()->name) != NULL
               ? "; the commands heaps and diagnose measure it in a snapshot"
               : "";
}
