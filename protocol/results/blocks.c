/* The commands that take a census of an image's blocks. */
#include "common/heap/progress.h"
#include "common/heap/types.h"
#include "protocol/census.h"
#include "protocol/results/results.h"

enum {
    PROGRESS_BLOCKS = 1 << 16
};

/* With `only_leaks` it counts what is lost in a marked heap; else it counts all as live. */
static bool count_blocks(struct heap *heap, bool only_leaks, struct census *census,
                         struct census_names *names, struct error *err)
{
    struct type_table types;
    if (!types_open(&types, heap, err)) {
        return false;
    }
    struct index_cursor cursor = {0};
    struct block_ref ref;
    for (uint64_t done = 1; index_next(&heap->index, &cursor, &ref); done++) {
        enum reach reach = only_leaks ? heap_reach(heap, ref) : REACH_LIVE;
        /* A live sample may tell where leaks of its kind came from. */
        if (!only_leaks || reach != REACH_LIVE || image_site_of(heap->image, ref.address) != 0) {
            uint32_t type =
                only_leaks ? types_with_origin(&types, ref) : types_of_block(&types, ref);
            census_add(census, &(struct heap_block){.address = ref.address,
                                                    .size = index_size(&heap->index, ref),
                                                    .type = type,
                                                    .reach = reach});
        }
        if (done % PROGRESS_BLOCKS == 0) {
            progress_report(40, 100, done, heap->index.blocks);
        }
    }
    *names = (struct census_names){types.list.items, true};
    return !types.failed || error_no_memory(err);
}

bool results_heap_histogram(struct image *image, const json_t *params, json_t *result,
                            struct error *err)
{
    (void)params;
    struct heap heap;
    struct census census = {0};
    struct census_names names;
    if (!heap_load(&heap, image, err) || !count_blocks(&heap, false, &census, &names, err)) {
        return false;
    }
    results_put_coverage(result, &heap);
    return census_put_types(&census, names, result, err);
}

bool results_leaks(struct image *image, const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    struct heap heap;
    struct census census = {0};
    struct census_names names;
    if (!heap_load(&heap, image, err) || !heap_mark(&heap, err) ||
        !count_blocks(&heap, true, &census, &names, err) ||
        !census_put_leaks(&census, names, result, err)) {
        return false;
    }
    json_put_figure(result, "blocks", heap.index.blocks);
    json_put_figure(result, "bytes", heap.index.bytes);
    results_put_coverage(result, &heap);
    if (image->origins != NULL) {
        results_put_modules(result, image);
    }
    return true;
}
