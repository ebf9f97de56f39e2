/* Reads back a dump that hpcmd wrote, undoing the mapping of docs/hprof.md. It trusts nothing. */
#pragma once

#include "cli/graph/graph.h"
#include "protocol/json.h"

/* Fills `graph` from an HPROF file or a capture, which may be gzipped; "-" is standard input. A
 * dump without symbols gets those of the modules that are still there. May add `notes` to `result`,
 * and what figures.h makes of them.
 */
bool dump_read(const char *path, struct graph *graph, json_t *result, struct error *err);
/* The same, but `consumer` gets the heap, and must pass it on to the graph's consumer. */
bool dump_read_through(const char *path, struct heap_consumer consumer, struct graph *graph,
                       json_t *result, struct error *err);
