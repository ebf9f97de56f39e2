/* A sample stands for itself and, by its weight, for some blocks without a sample. Those are known
 * too: they are the holder's other blocks of the same name. Where the weights claim more of them
 * than there are, as chance has it half of the time, each site gets its share of what there is. */
#include "cli/graph/sites.h"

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

static bool add_to(struct sums *sums, uint32_t owner, uint32_t item, uint64_t blocks, uint64_t size)
{
    struct sum *sum = sums_find(sums, owner, item);
    if (sum != NULL) {
        sum->blocks += blocks;
        sum->bytes += blocks * size;
    }
    return sum != NULL;
}

static bool count_samples(struct estimate *estimate, const struct accounts *accounts,
                          json_t *const *entries)
{
    const struct graph *graph = estimate->graph;
    bool ok = true;
    for (uint32_t block = 0; ok && block < graph_blocks(graph); block++) {
        uint32_t account = accounts_of(accounts, graph, block);
        if (account != NO_NODE && entries[account] != NULL &&
            graph->types.items[graph_shape(graph, block)->type].frames.count > 0) {
            ok = add_to(&estimate->samples, account, packed_get(&graph->shape_of, block), 1, 0);
        }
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
        ok =
            add_to(&estimate->sampled, samples->owner, shape->name, samples->blocks, shape->size) &&
            add_to(&estimate->claims, samples->owner, shape->name,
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
    return add_to(&estimate->sites, samples->owner, shape->type, samples->blocks + more,
                  shape->size) &&
           add_to(&estimate->site_samples, samples->owner, shape->type, samples->blocks, 0);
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

bool sites_put(const struct graph *graph, const struct accounts *accounts, json_t *const *entries,
               struct sums *by_name, json_t *result)
{
    bool has_stacks = false;
    for (size_t i = 0; i < graph->types.count; i++) {
        has_stacks = has_stacks || graph->types.items[i].frames.count > 0;
    }
    if (!has_stacks) {
        return true;
    }
    uint64_t interval = json_get_figure(result, "interval_bytes");
    struct estimate estimate = {.graph = graph,
                                .interval = interval != FIGURE_UNKNOWN ? interval : 0};
    bool ok = count_samples(&estimate, accounts, entries) && sum_claims(&estimate);
    for (size_t i = 0; ok && i < estimate.samples.list.count; i++) {
        ok = add_to_site(&estimate, by_name, &estimate.samples.list.items[i]);
    }
    ok = ok && list_sites(&estimate, entries);
    if (interval == FIGURE_UNKNOWN && estimate.sites.list.count > 0) {
        json_put_note(result,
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
