/* Renders as text what holders.h, growth.h and path.h in cli/graph put into a result. */
#pragma once

#include "protocol/json.h"

void holders_render(const json_t *result, const json_t *values, struct buffer *out);
void holders_render_growth(const json_t *result, const json_t *values, struct buffer *out);
void holders_render_path(const json_t *result, struct buffer *out);
