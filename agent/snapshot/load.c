#include "agent/snapshot/load.h"

#include "agent/runtime/guest.h"
#include "agent/snapshot/origins.h"
#include "agent/snapshot/tracked.h"
#include "agent/snapshot/unforked.h"
#include "agent/track/sampler.h"
#include "common/heap/listing.h"

void heap_prepare(void)
{
    const struct allocator *allocator = allocator_active();
    if (allocator->prepare_walk != NULL) {
        allocator->prepare_walk(allocator);
    }
    if ((allocator->walk == NULL || allocator->prepare_walk != NULL) && sampler_state() != NULL) {
        tracked_prepare();
    }
}

/* `err` comes with the reason why the walk failed, which goes into a note or into the error. */
static bool fall_back(struct image *image, struct error *err)
{
    struct error cause = *err;
    if (tracked_exists(err)) {
        image_note(image, "%s's heap cannot be walked: %s", allocator_active()->name,
                   cause.message);
        return true;
    }
    struct error lack = *err;
    error_set(err, ERROR_UNSUPPORTED, "%s; its heap cannot be walked: %s", lack.message,
              cause.message);
    return error_hint(err, "%s", lack.hint);
}

static bool list_blocks(struct heap *heap, struct error *err)
{
    const struct allocator *allocator = allocator_active();
    struct heap_visitor visitor = index_visitor(&heap->index);
    if (allocator->walk != NULL) {
        heap->is_complete = allocator->walk(heap->image, &visitor, &heap->totals, err);
        if (heap->is_complete || allocator->prepare_walk == NULL ||
            err->code != ERROR_UNSUPPORTED) {
            return heap->is_complete;
        }
        if (!fall_back(heap->image, err)) {
            return false;
        }
    } else {
        enum walk_outcome outcome = listing_walk_serving(heap, err);
        if (outcome == WALK_DONE) {
            return true;
        }
        if (outcome == WALK_REFUSED ? !fall_back(heap->image, err) : !tracked_exists(err)) {
            return false;
        }
    }
    return tracked_walk(heap->image, &visitor, &heap->tracked, &heap->totals, err);
}

static void describe_sample(struct heap *heap)
{
    const struct listed_heap *first = &heap->coverage.listed[0];
    heap->sampling = tracked_coverage();
    tracked_note(heap->image, first->blocks, first->bytes);
    if (!tracked_percent(first->bytes, &heap->listed_percent)) {
        heap->listed_percent = -1;
        if (first->bytes > heap->totals.in_use_bytes) {
            heap->totals.in_use_bytes = FIGURE_UNKNOWN;
        }
    }
}

bool heap_load(struct heap *heap, struct image *image, struct error *err)
{
    image->origins = origins_get();
    for (enum guest_role role = 0; role < GUEST_ROLES; role++) {
        if (guest_pointer(role) != 0 && !ARRAY_PUSH(&image->agent_threads, guest_pointer(role))) {
            return error_no_memory(err);
        }
    }
    heap_open(heap, image, allocator_active()->name);
    if (!list_blocks(heap, err) || !listing_complete(heap, err)) {
        return false;
    }
    if (!heap->is_complete) {
        describe_sample(heap);
    }
    listing_note_unlisted(heap);
    return unforked_add_root(image, &heap->index, &heap->roots, err);
}
