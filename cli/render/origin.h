/* The allocation stacks that leaks and holders have while the profiler runs. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "protocol/json.h"

/* Gives names, files and lines to the `sites` of each of `entries`, by the result's `modules`. */
bool origin_resolve(const json_t *result, const json_t *entries, pid_t pid, struct error *err);
/* Appends the entry's `sites`, if it has any. */
void origin_render(const json_t *entry, struct buffer *out);
/* The same without those that are small beside the first. */
void origin_render_largest(const json_t *entry, int indent, struct buffer *out);
/* "1.2 MiB in 30 sampled blocks, allocated by:" */
void origin_append_heading(const json_t *site, struct buffer *out);
