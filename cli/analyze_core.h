/* A core file in place of a dump. */
#pragma once

#include "cli/graph/graph.h"
#include "protocol/json.h"

/* Whether the file is for analyze_core_read() and not for dump_read(). */
bool analyze_core_suits(const char *path);
/* As dump_read(). */
bool analyze_core_read(const char *path, struct graph *graph, json_t *result, struct error *err);
