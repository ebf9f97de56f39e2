/* A timeline as text, a chart or a trace. `timeline` is the result of the command of that name, or
 * what dump_at stored; nothing in it is trusted.
 */
#pragma once

#include "common/sink.h"
#include "protocol/json.h"

/* Without the notes. */
void timeline_print(const json_t *timeline, struct buffer *out);
/* Whether the name's ending is that of a format. */
bool timeline_check_name(const char *name, struct error *err);
bool timeline_write(const json_t *timeline, const char *name, struct sink sink, struct error *err);
/* Adds `growth`, with `rss_bytes_per_hour` and the like. */
void timeline_put_growth(json_t *timeline);
