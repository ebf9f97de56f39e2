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

/* Sums the listed holders' blocks by name. */
static bool sum_blocks(const struct listing *listing, struct sums *sums)
{
    const struct graph *graph = listing->graph;
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        uint32_t account = accounts_of(&listing->accounts, graph, block);
        if (account == NO_NODE || listing->entries[account] == NULL) {
            continue;
        }
        const struct shape *shape = graph_shape(graph, block);
        struct sum *sum = sums_find(sums, account, shape->name);
        if (sum == NULL) {
            return false;
        }
        sum->bytes += shape->size;
        sum->blocks++;
    }
    return true;
}

static bool list_types_and_sites(const struct listing *listing, json_t *result)
{
    struct sums sums = {0};
    bool ok = sum_blocks(listing, &sums) &&
              sites_put(listing->graph, &listing->accounts, listing->entries, &sums, result);
    sums_sort(&sums);
    for (size_t i = 0; ok && i < sums.list.count; i++) {
        const struct sum *sum = &sums.list.items[i];
        json_t *types = json_object_get(listing->entries[sum->owner], "types");
        if (json_array_size(types) < LISTED_TYPES) {
            json_t *entry = json_push_object(types);
            json_put_text(entry, "name", listing->graph->names.items[sum->item]);
            json_put_figure(entry, "blocks", sum->blocks);
            json_put_figure(entry, "bytes", sum->bytes);
        }
    }
    sums_free(&sums);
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
