/* A sample stands for itself and, by its weight, for some blocks without a sample. Those are known
 * too: they are the holder's other blocks of the same name. Where the weights claim more of them
 * than there are, as chance has it half of the time, each site gets its share of what there is. */
#include "cli/graph/sites.h"

#include <string.h>

#include "common/poisson.h"
#include "protocol/origin.h"

struct estimate {
    const struct graph *graph;
    uint64_t interval;
    struct sums samples;      /* by account and shape */
    struct sums claims;       /* by account and name: what the weights add to the samples */
    struct sums sampled;      /* by account and name */
    struct sums sites;        /* by account and type */
    struct sums site_samples; /* the same */
};

static bool count_samples(struct estimate *estimate, const struct sums *by_shape)
{
    const struct graph *graph = estimate->graph;
    bool ok = true;
    for (size_t i = 0; ok && i < by_shape->list.count; i++) {
        const struct sum *sum = &by_shape->list.items[i];
        ok = graph->types.items[graph->shapes.items[sum->item].type].frames.count == 0 ||
             sums_add(&estimate->samples, sum->owner, sum->item, sum->blocks, 0);
    }
    return ok;
}

static uint64_t claimed_blocks(const struct estimate *estimate, const struct sum *samples)
{
    uint64_t size = estimate->graph->shapes.items[samples->item].size;
    double blocks = (double)samples->blocks * (poisson_weight(size, estimate->interval) - 1);
    /* A damaged file may have any interval, and no heap has more blocks than this. */
    return blocks < UINT32_MAX ? (uint64_t)(blocks + 0.5) : UINT32_MAX;
}

static bool sum_claims(struct estimate *estimate)
{
    bool ok = true;
    for (size_t i = 0; ok && i < estimate->samples.list.count; i++) {
        const struct sum *samples = &estimate->samples.list.items[i];
        const struct shape *shape = &estimate->graph->shapes.items[samples->item];
        ok = sums_add(&estimate->sampled, samples->owner, shape->name, samples->blocks,
                      shape->size) &&
             sums_add(&estimate->claims, samples->owner, shape->name,
                      claimed_blocks(estimate, samples), shape->size);
    }
    return ok;
}

static uint64_t share_of(uint64_t blocks, uint64_t there, uint64_t claimed)
{
    return claimed > there ? (uint64_t)((double)blocks * (double)there / (double)claimed) : blocks;
}

static bool add_to_site(struct estimate *estimate, struct sums *by_name, const struct sum *samples)
{
    const struct shape *shape = &estimate->graph->shapes.items[samples->item];
    const struct sum *all = sums_find(by_name, samples->owner, shape->name);
    const struct sum *sampled = sums_find(&estimate->sampled, samples->owner, shape->name);
    const struct sum *claims = sums_find(&estimate->claims, samples->owner, shape->name);
    if (all == NULL || sampled == NULL || claims == NULL) {
        return false;
    }
    uint64_t claimed = claimed_blocks(estimate, samples);
    uint64_t more = min_u64(share_of(claimed, all->blocks - sampled->blocks, claims->blocks),
                            share_of(claimed, all->bytes - sampled->bytes, claims->bytes));
    return sums_add(&estimate->sites, samples->owner, shape->type, samples->blocks + more,
                    shape->size) &&
           sums_add(&estimate->site_samples, samples->owner, shape->type, samples->blocks, 0);
}

static bool list_sites(struct estimate *estimate, json_t *const *entries)
{
    sums_sort(&estimate->sites);
    for (size_t i = 0; i < estimate->sites.list.count; i++) {
        const struct sum *sum = &estimate->sites.list.items[i];
        const struct sum *samples = sums_find(&estimate->site_samples, sum->owner, sum->item);
        if (samples == NULL) {
            return false;
        }
        if (json_array_size(json_object_get(entries[sum->owner], "sites")) < ORIGIN_LISTED_SITES) {
            json_t *site = origin_add(entries[sum->owner], &estimate->graph->types.items[sum->item],
                                      sum->blocks, sum->bytes);
            json_put_figure(site, "samples", samples->blocks);
            json_put_flag(site, "estimated", estimate->interval > 0);
        }
    }
    return true;
}

static bool put_sites(const struct graph *graph, json_t *const *entries,
                      const struct sums *by_shape, struct sums *by_name, json_t *result)
{
    bool has_stacks = false;
    for (size_t i = 0; i < graph->types.count; i++) {
        has_stacks = has_stacks || graph->types.items[i].frames.count > 0;
    }
    if (!has_stacks) {
        return true;
    }
    uint64_t interval = json_get_figure(result, "interval_bytes");
    struct estimate estimate = {.graph = graph, .interval = figure_or_zero(interval)};
    bool ok = count_samples(&estimate, by_shape) && sum_claims(&estimate);
    for (size_t i = 0; ok && i < estimate.samples.list.count; i++) {
        ok = add_to_site(&estimate, by_name, &estimate.samples.list.items[i]);
    }
    ok = ok && list_sites(&estimate, entries);
    if (interval == FIGURE_UNKNOWN && estimate.sites.list.count > 0) {
        json_put_note_once(result,
                           "the sampling interval is not known, so the holders' sites count bare "
                           "samples, which favour large blocks");
    }
    sums_free(&estimate.samples);
    sums_free(&estimate.claims);
    sums_free(&estimate.sampled);
    sums_free(&estimate.sites);
    sums_free(&estimate.site_samples);
    return ok;
}

/* They come largest first. Equal ones go by name, since a name's number depends on whether the
 * graph was read from a process or from its dump. */
static void rank_type(json_t *types, const char *name, const struct sum *sum, size_t max_types)
{
    size_t place = json_array_size(types);
    for (; place > 0; place--) {
        const json_t *above = json_array_get(types, place - 1);
        const char *above_name = json_string_value(json_object_get(above, "name"));
        if (json_get_figure(above, "bytes") != sum->bytes || above_name == NULL ||
            strcmp(above_name, name) <= 0) {
            break;
        }
    }
    if (place < max_types) {
        json_t *entry = json_object();
        json_put_text(entry, "name", name);
        json_put_figure(entry, "blocks", sum->blocks);
        json_put_figure(entry, "bytes", sum->bytes);
        json_array_insert_new(types, place, entry);
        json_array_remove(types, max_types);
    }
}

bool sites_put_with_types(const struct graph *graph, json_t *const *entries,
                          const struct sums *by_shape, size_t max_types, json_t *result)
{
    struct sums by_name = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < by_shape->list.count; i++) {
        const struct sum *sum = &by_shape->list.items[i];
        const struct shape *shape = &graph->shapes.items[sum->item];
        ok = sums_add(&by_name, sum->owner, shape->name, sum->blocks, shape->size);
    }
    ok = ok && put_sites(graph, entries, by_shape, &by_name, result);
    sums_sort(&by_name);
    for (size_t i = 0; ok && i < by_name.list.count; i++) {
        const struct sum *sum = &by_name.list.items[i];
        rank_type(json_object_get(entries[sum->owner], "types"), graph->names.items[sum->item], sum,
                  max_types);
    }
    sums_free(&by_name);
    return ok;
}
