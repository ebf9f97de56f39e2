#include "agent/commands/tally.h"

#include "agent/heap/channel.h"
#include "agent/heap/origins.h"

enum {
    PROGRESS_BLOCKS = 1 << 16
};

bool tally_take(struct tally *tally, struct image *image, bool only_leaks,
                struct census_names *names, struct error *err)
{
    struct heap *heap = &tally->heap;
    tally->census = (struct census){0};
    if (!heap_load(heap, image, err) || (only_leaks && !heap_mark(heap, err)) ||
        !types_open(&tally->types, image, err)) {
        return false;
    }
    struct index_cursor cursor = {0};
    struct block_ref ref;
    for (uint64_t done = 1; index_next(&heap->index, &cursor, &ref); done++) {
        enum reach reach = only_leaks ? heap_reach(heap, ref) : REACH_LIVE;
        /* A live sample may tell where leaks of its kind came from. */
        if (!only_leaks || reach != REACH_LIVE || origins_site_of(ref.address) != 0) {
            uint32_t type = only_leaks ? types_with_origin(&tally->types, ref.address)
                                       : types_of_block(&tally->types, ref.address);
            census_add(&tally->census, &(struct heap_block){.address = ref.address,
                                                            .size = index_size(&heap->index, ref),
                                                            .type = type,
                                                            .reach = reach});
        }
        if (done % PROGRESS_BLOCKS == 0) {
            channel_progress(40, 100, done, heap->index.blocks);
        }
    }
    *names = (struct census_names){tally->types.list.items, true};
    return !tally->types.failed || error_no_memory(err);
}
