/* The names that a JIT compiler gives its code in /tmp/perf-PID.map: lines of "START SIZE name",
 * with the numbers in hex. Anyone may have written the file, and we may be root.
 */
#pragma once

#include <sys/types.h>

#include "common/array.h"
#include "common/buffer.h"

struct perf_entry {
    uint64_t start;
    uint32_t size;
    uint32_t name; /* where it starts in `text` */
};

/* Starts zeroed. */
struct perf_map {
    struct buffer text;
    ARRAY(struct perf_entry) entries; /* by address */
    uint32_t largest;
    char note[200]; /* why a file that is there was not read, or not all of it; else "" */
};

/* Takes the file that the process sees under its own pid, if there is one. */
void perf_map_read(struct perf_map *map, pid_t pid);
/* The last name that was given to code at this address, which may be any bytes; or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);
void perf_map_free(struct perf_map *map);

/* For perf_map_read(): each platform has a file that fills `text` and `note`. */
void perf_map_load(struct perf_map *map, pid_t pid);
