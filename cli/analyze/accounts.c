#include "cli/analyze/accounts.h"

#include <stdlib.h>

static uint32_t shared_account(struct accounts *accounts, struct id_map *by_name, uint32_t name)
{
    uint64_t *position = id_map_slot(by_name, (uint64_t)name + 1);
    if (position == NULL ||
        (*position == 0 &&
         !ARRAY_PUSH(&accounts->list, (struct account){.holder = {HOLDER_SHARED, name, 0}}))) {
        return NO_NODE;
    }
    *position = *position != 0 ? *position : accounts->list.count;
    return (uint32_t)(*position - 1);
}

bool accounts_settle(struct accounts *accounts, struct graph *graph)
{
    const struct dominators *tree = &graph->dominators;
    *accounts = (struct accounts){0};
    if (!dominators_compute(graph)) {
        return false;
    }
    accounts->of = memory_alloc(tree->count * sizeof *accounts->of);
    bool ok = accounts->of != NULL;
    for (size_t i = 0; ok && i < graph->holders.count; i++) {
        ok = ARRAY_PUSH(&accounts->list, (struct account){.holder = graph->holders.items[i]});
    }
    struct id_map by_name = {0};
    for (uint32_t at = 1; ok && at < tree->count; at++) {
        if (tree->node[at] >= graph_blocks(graph)) {
            accounts->of[at] = tree->node[at] - graph_blocks(graph);
            continue;
        }
        const struct shape *shape = graph_shape(graph, tree->node[at]);
        accounts->of[at] = tree->dominator[at] != 0
                               ? accounts->of[tree->dominator[at]]
                               : shared_account(accounts, &by_name, shape->name);
        ok = accounts->of[at] < accounts->list.count;
        if (ok) {
            accounts->list.items[accounts->of[at]].bytes += shape->size;
            accounts->list.items[accounts->of[at]].blocks++;
        }
    }
    id_map_free(&by_name);
    return ok;
}

void accounts_free(struct accounts *accounts)
{
    ARRAY_FREE(&accounts->list);
    memory_free(accounts->of);
}

struct tally *tallies_find(struct tallies *tallies, uint32_t owner, uint32_t item)
{
    if (tallies->list.count > 0 && tallies->list.items[tallies->recent].owner == owner &&
        tallies->list.items[tallies->recent].item == item) {
        return &tallies->list.items[tallies->recent];
    }
    uint64_t *position = id_map_slot(&tallies->by_key, ((uint64_t)owner << 32 | item) + 1);
    if (position == NULL ||
        (*position == 0 && !ARRAY_PUSH(&tallies->list, (struct tally){owner, item, 0, 0}))) {
        return NULL;
    }
    *position = *position != 0 ? *position : tallies->list.count;
    tallies->recent = *position - 1;
    return &tallies->list.items[tallies->recent];
}

static int compare_tallies(const void *left_item, const void *right_item)
{
    const struct tally *left = left_item;
    const struct tally *right = right_item;
    return left->owner != right->owner   ? compare_u64(left->owner, right->owner)
           : left->bytes != right->bytes ? compare_u64(right->bytes, left->bytes)
                                         : compare_u64(left->item, right->item);
}

void tallies_sort(struct tallies *tallies)
{
    if (tallies->list.count > 0) {
        qsort(tallies->list.items, tallies->list.count, sizeof(struct tally), compare_tallies);
    }
}

void tallies_free(struct tallies *tallies)
{
    ARRAY_FREE(&tallies->list);
    id_map_free(&tallies->by_key);
}
