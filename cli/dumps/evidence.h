/* A set of evidence: the folder that the option dump_at leaves at a crossing. */
#pragma once

#include "common/buffer.h"
#include "protocol/json.h"

/* Whether `path` is a folder. Then `set` gets the newest set in it, or else the path itself. */
bool evidence_find(const char *path, struct buffer *set);
/* Appends the path of the set's heap dump. Fails if it has none. */
bool evidence_find_heap(const char *set, struct buffer *path, struct error *err);
/* Adds `folder`, and `summary`, `timeline`, `stats` and `profile` as far as the set has them. */
bool evidence_put(const char *set, const json_t *values, json_t *result, struct error *err);
void evidence_render(const json_t *result, const json_t *values, struct buffer *out);
