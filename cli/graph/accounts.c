#include "cli/graph/accounts.h"

static bool open_accounts(struct accounts *accounts, const struct graph *graph)
{
    bool ok = true;
    for (size_t i = 0; ok && i < graph->holders.count; i++) {
        ok = ARRAY_PUSH(&accounts->list, (struct account){.holder = graph->holders.items[i]});
    }
    /* No shared account is the first, since it takes holders to share a block. */
    for (uint32_t block = 0; ok && block < graph_blocks(graph); block++) {
        uint32_t name = graph->tops[block] == block ? graph_shape(graph, block)->name : NO_NODE;
        if (name != NO_NODE && accounts->by_name[name] == 0) {
            accounts->by_name[name] = (uint32_t)accounts->list.count;
            ok = ARRAY_PUSH(&accounts->list, (struct account){.holder = {HOLDER_SHARED, name, 0}});
        }
    }
    return ok;
}

bool accounts_settle(struct accounts *accounts, struct graph *graph)
{
    *accounts = (struct accounts){.by_name = memory_alloc(graph->names.count * sizeof(uint32_t))};
    if (accounts->by_name == NULL || !tops_compute(graph) || !open_accounts(accounts, graph)) {
        return false;
    }
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        uint32_t account = accounts_of(accounts, graph, block);
        if (account < accounts->list.count) {
            accounts->list.items[account].bytes += graph_shape(graph, block)->size;
            accounts->list.items[account].blocks++;
        }
    }
    return true;
}

void accounts_free(struct accounts *accounts)
{
    ARRAY_FREE(&accounts->list);
    memory_free(accounts->by_name);
}
