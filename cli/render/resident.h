/* How RSS divides, from a result of native_stats. */
#pragma once

#include "cli/render/table.h"

/* Rows of label, size, and share of RSS or, where the result has a `diff`, change. */
void resident_add_rows(struct table *table, const json_t *result, bool with_empty_parts);
/* All of a result of native_stats, from a process or from stored evidence. */
void resident_render_stats(const json_t *result, struct buffer *out);
/* The rows of a heap's `resident` or `written` that are not 0. */
void resident_add_heap_rows(struct table *table, const json_t *parts);
/* The sum of an object's figures. */
uint64_t resident_sum(const json_t *parts);

struct heap_label {
    char text[128];
};

/* "jemalloc in valkey-server", for an entry of `heaps`. */
struct heap_label resident_heap_name(const json_t *heap);
