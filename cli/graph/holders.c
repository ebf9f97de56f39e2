#include "cli/graph/holders.h"

#include "cli/graph/accounts.h"
#include "cli/graph/sites.h"

enum {
    LISTED_TYPES = 5,
    LISTED_SHARERS = 3,
};

struct listing {
    struct graph *graph;
    struct accounts accounts;
    json_t **entries; /* by account; NULL if it is not listed */
    bool has_shared;
};

/* What a search from each holder in turn keeps for a node. */
struct visit {
    uint32_t last_holder; /* plus one */
    uint32_t account;     /* plus one, for the topmost block of a shared part */
    uint32_t size_kib;    /* what a shared block retains, as a weight; else 0 */
    uint32_t holders;
};

struct sharing {
    const struct graph *graph;
    struct visit *visits;
    uint32_t *stack;
    struct sums sums;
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
    for (uint32_t at = 1; at < graph->dominators.count; at++) {
        uint32_t node = graph->dominators.node[at];
        const struct shape *shape = node < graph_blocks(graph) ? graph_shape(graph, node) : NULL;
        if (shape == NULL || listing->entries[listing->accounts.of[at]] == NULL) {
            continue;
        }
        struct sum *sum = sums_find(sums, listing->accounts.of[at], shape->name);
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

static void weigh_shared_parts(const struct listing *listing, struct visit *visits)
{
    const struct graph *graph = listing->graph;
    const struct dominators *tree = &graph->dominators;
    for (uint32_t at = tree->count - 1; at > 0; at--) {
        if (listing->accounts.of[at] < graph->holders.count) {
            continue;
        }
        struct visit *visit = &visits[tree->node[at]];
        visit->size_kib +=
            (uint32_t)(align_up(graph_shape(graph, tree->node[at])->size, KIB) / KIB);
        if (tree->dominator[at] != 0) {
            visits[tree->node[tree->dominator[at]]].size_kib += visit->size_kib;
        } else if (listing->entries[listing->accounts.of[at]] != NULL) {
            visit->account = listing->accounts.of[at] + 1;
        }
    }
}

/* Follows the pointers from a node that `holder` retains into the shared blocks. Each of those lets
 * only the first few holders pass, so that all the searches together are linear. */
static bool search_from(struct sharing *sharing, uint32_t node, uint32_t holder)
{
    const struct graph *graph = sharing->graph;
    size_t depth = 0;
    sharing->stack[depth++] = node;
    while (depth > 0) {
        const uint32_t *first = &graph->first_edge.items[sharing->stack[--depth]];
        for (uint32_t edge = first[0]; edge < first[1]; edge++) {
            uint32_t target = graph->edges.items[edge];
            struct visit *visit = &sharing->visits[target & ~EDGE_BORROWED];
            if ((target & EDGE_BORROWED) != 0 || visit->size_kib == 0 ||
                visit->last_holder == holder + 1 || visit->holders > LISTED_SHARERS) {
                continue;
            }
            visit->last_holder = holder + 1;
            visit->holders++;
            sharing->stack[depth++] = target;
            if (visit->account != 0) {
                struct sum *sum = sums_find(&sharing->sums, visit->account - 1, holder);
                if (sum == NULL) {
                    return false;
                }
                sum->bytes += visit->size_kib * KIB;
            }
        }
    }
    return true;
}

static bool list_sharers(const struct listing *listing)
{
    const struct graph *graph = listing->graph;
    struct sharing sharing = {.graph = graph,
                              .visits = memory_alloc(graph_source(graph) * sizeof(struct visit)),
                              .stack = memory_alloc(graph_source(graph) * sizeof(uint32_t))};
    bool ok = sharing.visits != NULL && sharing.stack != NULL;
    if (ok) {
        weigh_shared_parts(listing, sharing.visits);
    }
    /* In this order, the nodes of one holder come before any of the next. */
    for (uint32_t at = 1; ok && at < graph->dominators.count; at++) {
        uint32_t account = listing->accounts.of[at];
        ok = account >= graph->holders.count ||
             search_from(&sharing, graph->dominators.node[at], account);
    }
    sums_sort(&sharing.sums);
    for (size_t i = 0; i < sharing.sums.list.count; i++) {
        const struct sum *sum = &sharing.sums.list.items[i];
        json_t *held_by = json_object_get(listing->entries[sum->owner], "held_by");
        if (json_array_size(held_by) < LISTED_SHARERS) {
            holder_describe(graph, &graph->holders.items[sum->item], json_push_object(held_by));
        } else {
            json_put_flag(listing->entries[sum->owner], "held_by_others", true);
        }
    }
    memory_free(sharing.visits);
    memory_free(sharing.stack);
    sums_free(&sharing.sums);
    return ok;
}

bool holders_put(struct graph *graph, size_t top, json_t *result, struct error *err)
{
    struct listing listing = {.graph = graph};
    bool ok = accounts_settle(&listing.accounts, graph);
    listing.entries = (json_t **)memory_alloc(listing.accounts.list.count * sizeof(json_t *));
    ok = ok && listing.entries != NULL && list_accounts(&listing, top, result) &&
         list_types_and_sites(&listing, result) && (!listing.has_shared || list_sharers(&listing));
    memory_free((void *)listing.entries);
    accounts_free(&listing.accounts);
    return ok || error_no_memory(err);
}
