/* A core file in place of a dump. */
#pragma once

#include "cli/graph/graph.h"
#include "protocol/json.h"

/* Whether the file is for dump_read_core() and not for dump_read(). */
bool dump_is_core(const char *path);
/* As dump_read(). */
bool dump_read_core(const char *path, struct graph *graph, json_t *result, struct error *err);
