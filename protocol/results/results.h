/* The results of the commands that only read a process. The agent gives them for its host, and the
 * CLI for a core file or a process without an agent. `params` has been checked, and has its
 * defaults.
 */
#pragma once

#include "common/allocators/allocator.h"
#include "common/heap/footprint.h"
#include "common/sink.h"
#include "protocol/json.h"

/* Of an image. */
bool results_heaps(struct image *image, const json_t *params, json_t *result, struct error *err);
bool results_leaks(struct image *image, const json_t *params, json_t *result, struct error *err);
bool results_heap_histogram(struct image *image, const json_t *params, json_t *result,
                            struct error *err);
bool results_threads(struct image *image, const json_t *params, json_t *result, struct error *err);
bool results_heap_dump(struct image *image, const json_t *params, struct sink file, json_t *result,
                       struct error *err);
/* Moves the image's notes into the result. */
void results_put_notes(json_t *result, struct image *image);

/* Of the inspected process as it runs. */
bool results_malloc_info(const json_t *params, json_t *result, struct error *err);
bool results_maps(const json_t *params, json_t *result, struct error *err);
bool results_native_stats(uint64_t limit_bytes, json_t *result, struct error *err);
/* What a trim would release. */
bool results_dry_run(json_t *result, struct error *err);

/* Adds `allocator`, with the name and version of the one that serves malloc(). */
void results_put_allocator(json_t *result);
/* Adds an entry to `other_allocators` and returns it. */
json_t *results_add_other_allocator(json_t *result, const struct allocator *allocator);
/* Says what was put back after a snapshot, and what could not be. `result` may be NULL. */
void results_put_restoration(json_t *result);
/* Adds `modules`, for a result that has addresses of code in it. */
void results_put_modules(json_t *result, const struct image *image);
/* Adds `coverage`, the heaps, and what is known of the memory that is not listed. */
void results_put_coverage(json_t *result, const struct heap *heap);
/* After that: adds to each of the heaps what it has resident. */
void results_put_footprints(json_t *result, const struct heap *heap,
                            const struct footprints *footprints);
