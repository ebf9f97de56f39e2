/* What each heap has resident. */
#include <string.h>

#include "protocol/results/results.h"

/* Returns the allocator that `trim` would call for this heap, or NULL. */
static const struct allocator *find_allocator(const struct heap_name *name, bool serves_malloc)
{
    if (serves_malloc) {
        return allocator_active();
    }
    for (size_t i = 0; allocator_other(i) != NULL; i++) {
        const struct allocator *other = allocator_other(i);
        if (strcmp(other->name, name->allocator) == 0 &&
            (other->base == 0 || name->home == NULL ||
             range_holds(name->home->range, other->base))) {
            return other;
        }
    }
    return NULL;
}

static bool is_trimmed(const struct heap_name *name, bool serves_malloc)
{
    const struct allocator *allocator = find_allocator(name, serves_malloc);
    return allocator != NULL && allocator->trim != NULL && !allocator->is_mute;
}

static void put_footprint(json_t *entry, const struct footprint *footprint, bool is_core,
                          bool can_trim)
{
    const uint64_t *bytes = footprint->bytes;
    json_t *parts = json_put_object(entry, is_core ? "written" : "resident");
    json_put_figure(parts, "in_use_bytes", bytes[USE_BLOCKS]);
    json_put_figure(parts, "pinned_bytes", bytes[USE_PINNED]);
    if (footprint->traits == NULL) {
        json_put_figure(parts, "undivided_bytes",
                        bytes[USE_REST] + bytes[USE_RECLAIMABLE] + bytes[USE_KEPT]);
        return;
    }
    uint64_t reclaimable = can_trim ? bytes[USE_RECLAIMABLE] : 0;
    json_put_figure(parts, "reclaimable_bytes", reclaimable);
    json_put_figure(parts, "kept_bytes", bytes[USE_KEPT] + bytes[USE_RECLAIMABLE] - reclaimable);
    json_put_figure(parts, "metadata_bytes", bytes[USE_REST]);
    if (!is_core) {
        json_put_figure(entry, "reclaimable_swap_bytes", can_trim ? footprint->swapped_bytes : 0);
    }
    if (footprint->setting[0] != '\0') {
        json_put_text(entry, "setting", footprint->setting);
    }
}

void results_put_footprints(json_t *result, const struct heap *heap,
                            const struct footprints *footprints)
{
    for (size_t i = 0; i < heap->coverage.listed_count; i++) {
        const struct footprint *footprint = &footprints->heaps[i];
        json_t *entry = json_array_get(json_object_get(result, "heaps"), i);
        if (!footprint->is_known) {
            continue;
        }
        /* Only the agent can rule a trim out. */
        bool is_agent = footprints->source == FOOTPRINT_BY_AGENT;
        bool can_trim = !is_agent || is_trimmed(&heap->coverage.listed[i].name, i == 0);
        if (is_agent ||
            (footprints->source == FOOTPRINT_FROM_OUTSIDE && footprint->may_be_called)) {
            json_put_flag(entry, "can_trim", can_trim);
        }
        put_footprint(entry, footprint, footprints->source == FOOTPRINT_IN_CORE, can_trim);
    }
    json_put_figure(result, "beside_heaps_bytes", footprints->beside_bytes);
}

bool results_heaps(struct image *image, const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    struct heap heap;
    struct footprints footprints;
    if (!heap_load(&heap, image, err)) {
        return false;
    }
    if (!footprints_measure(&heap, &footprints)) {
        return error_no_memory(err);
    }
    results_put_coverage(result, &heap);
    results_put_footprints(result, &heap, &footprints);
    return true;
}
