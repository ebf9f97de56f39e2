#include "cli/graph/accounts.h"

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
