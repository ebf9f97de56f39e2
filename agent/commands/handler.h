/* What a command does in the agent. A file here defines "const struct handler handler_NAME" for
 * the entry NAME of the command table, and the build finds it.
 *
 * `params` has been checked and has its defaults. One handler runs at a time, maybe on a thread
 * of the application's, and none may call the host's malloc().
 */
#pragma once

#include "agent/host/image.h"
#include "protocol/json.h"

struct allocator;

struct handler {
    /* One of these two. */
    bool (*run)(const json_t *params, json_t *result, struct error *err);
    bool (*run_in_snapshot)(struct image *image, const json_t *params, json_t *result,
                            struct error *err);
    /* Optional. Back in the host, with the result of `run_in_snapshot`. */
    bool (*conclude)(const json_t *params, json_t *result, struct error *err);
    bool walks_heap;
};

/* Adds `allocator`, with the name and version of the one that serves malloc(). */
void handler_put_allocator(json_t *result);
/* Adds an entry to `other_allocators` and returns it. */
json_t *handler_add_other_allocator(json_t *result, const struct allocator *allocator);
/* Adds `modules`, for a result that has addresses of code in it. */
void handler_put_modules(json_t *result, const struct image *image);
