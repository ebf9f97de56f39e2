/* A core file in place of a dump. */
#pragma once

#include "cli/graph/graph.h"
#include "protocol/json.h"

/* Whether the file is for analyze_core_read() and not for dump_read(). */
bool analyze_core_suits(const char *path);
/* As dump_read(). `max_bytes` is --max-size, which bounds the dump that is made of the core. */
bool analyze_core_read(const char *path, uint64_t max_bytes, struct graph *graph, json_t *result,
                       struct error *err);
