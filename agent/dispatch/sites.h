/* Allocation stacks in results. */
#pragma once

#include "agent/track/stack_table.h"
#include "common/error.h"
#include "common/id_map.h"
#include "protocol/json.h"

/* Starts zeroed. Frames with one address share one object, which keeps a large result small. */
struct site_writer {
    struct id_map positions;
    json_t *frames;
};

/* Adds `frames` and `complete`. */
void sites_put_stack(struct site_writer *writer, json_t *object, const struct site *site);
/* Adds the `modules` that those frames lie in and the `runtime_frames`, and frees the writer. */
void sites_finish(struct site_writer *writer, json_t *result);
/* Adds the interval, and notes for what the profiler cannot see. */
void sites_put_settings(json_t *result);
