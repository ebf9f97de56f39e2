#include "cli/graph/holders.h"

#include "cli/graph/sharers.h"
#include "cli/graph/sites.h"

enum {
    LISTED_TYPES = 5
};

struct listing {
    struct graph *graph;
    struct accounts accounts;
    json_t **entries; /* by account; NULL if it is not listed */
    bool has_shared;
};

static bool list_accounts(struct listing *listing, size_t top, json_t *result)
{
    const struct account *accounts = listing->accounts.list.items;
    struct sums ranking = {0};
    struct sum total = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < listing->accounts.list.count; i++) {
        ok = accounts[i].blocks == 0 ||
             ARRAY_PUSH(&ranking.list, (struct sum){0, i, accounts[i].bytes, 0});
        total.bytes += accounts[i].bytes;
        total.blocks += accounts[i].blocks;
    }
    sums_sort(&ranking);
    json_put_figure(result, "held_bytes", total.bytes);
    json_put_figure(result, "held_blocks", total.blocks);
    json_put_figure(result, "holder_count", ranking.list.count);
    json_t *list = json_put_array(result, "holders");
    for (size_t i = 0; ok && i < min_u64(top, ranking.list.count); i++) {
        const struct account *account = &accounts[ranking.list.items[i].item];
        json_t *entry = json_push_object(list);
        holder_describe(listing->graph, &account->holder, entry);
        json_put_figure(entry, "retained_bytes", account->bytes);
        json_put_figure(entry, "retained_blocks", account->blocks);
        listing->entries[ranking.list.items[i].item] = entry;
        listing->has_shared = listing->has_shared || account->holder.kind == HOLDER_SHARED;
        ok = json_put_array(entry, "types") != NULL &&
             (account->holder.kind != HOLDER_SHARED || json_put_array(entry, "held_by") != NULL);
    }
    sums_free(&ranking);
    return ok;
}

static bool list_types_and_sites(const struct listing *listing, json_t *result)
{
    const struct graph *graph = listing->graph;
    struct sums by_shape = {0};
    bool ok = true;
    for (uint32_t block = 0; ok && block < graph_blocks(graph); block++) {
        uint32_t account = accounts_of(&listing->accounts, graph, block);
        ok = account == NO_NODE || listing->entries[account] == NULL ||
             sums_add(&by_shape, account, packed_get(&graph->shape_of, block), 1,
                      graph_shape(graph, block)->size);
    }
    ok = ok && sites_put_with_types(graph, listing->entries, &by_shape, LISTED_TYPES, result);
    sums_free(&by_shape);
    return ok;
}

bool holders_put(struct graph *graph, size_t top, json_t *result, struct error *err)
{
    struct listing listing = {.graph = graph};
    bool ok = accounts_settle(&listing.accounts, graph);
    listing.entries = (json_t **)memory_alloc(listing.accounts.list.count * sizeof(json_t *));
    ok = ok && listing.entries != NULL && list_accounts(&listing, top, result) &&
         list_types_and_sites(&listing, result) &&
         (!listing.has_shared || sharers_put(graph, &listing.accounts, listing.entries));
    memory_free((void *)listing.entries);
    accounts_free(&listing.accounts);
    return ok || error_no_memory(err);
}
