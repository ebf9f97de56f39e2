/* The tree of owners, and its growth, as text. */
#pragma once

#include "protocol/json.h"

/* Shows less than cut_owners() has left, as docs/holders.md says. */
void owners_render(const json_t *result, const json_t *values, struct buffer *out);
/* Renders `owner_growth`. */
void owners_render_growth(const json_t *result, const json_t *values, struct buffer *out);
/* Says that they were written to the file that result[key] names. */
void owners_render_written(const json_t *result, const char *key, struct buffer *out);
