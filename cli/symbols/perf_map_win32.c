#include "cli/symbols/perf_map.h"

void perf_map_load(struct perf_map *map, pid_t pid)
{
    (void)map;
    (void)pid;
}
