/* The results of protocol/census.h as text. */
#pragma once

#include "common/buffer.h"
#include "protocol/json.h"

enum {
    CENSUS_USUAL_ROWS = 20
};

/* Demangles the names in result[key] that are marked as mangled. */
void census_demangle(json_t *result, const char *key);
/* Cuts result[key] to the option `top`, if that was given. */
void census_keep_top(json_t *result, const char *key, const json_t *values);
/* The option `top`, or CENSUS_USUAL_ROWS. */
size_t census_rows(const json_t *values);

void census_render_types(const json_t *result, size_t rows, struct buffer *out);
void census_render_leaks(const json_t *result, size_t rows, struct buffer *out);
/* One line on the memory that lies in no heap that was listed, if the result knows it. */
void census_render_unexamined(const json_t *result, struct buffer *out);
/* "jemalloc in valkey-server and mimalloc"; nothing if the result has no `unlisted_heaps`. */
void census_append_unlisted(const json_t *result, struct buffer *out);
