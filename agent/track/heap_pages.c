/* A linked-in allocator and the program call mmap() from one module, which may have no symbols. But
 * a call instruction is the allocator's once a sampled block has been found in a mapping that it
 * made. */
#include "agent/track/heap_pages.h"

#include "agent/track/linked_heaps.h"
#include "common/array.h"

enum {
    MAX_CALLS = 32
};

struct mapped {
    struct sample mapping;
    bool has_block;
};

struct search {
    struct stack_table *stacks;
    ARRAY(struct mapped) doubtful; /* by address */
    bool failed;
};

/* The allocators' call sites. Their modules are never unloaded, so they outlast a profile. */
static uint64_t calls[MAX_CALLS];
static size_t call_count;

static uint64_t call_of(const struct site *site)
{
    return site != NULL && site->kind == SITE_MMAP && site->depth > 0 ? site->frames[0] : 0;
}

static bool is_allocator_call(uint64_t call)
{
    for (size_t i = 0; i < call_count; i++) {
        if (calls[i] == call) {
            return true;
        }
    }
    return false;
}

static void collect(void *context, const struct sample *mapping)
{
    struct search *search = context;
    uint64_t call = call_of(stack_table_site(search->stacks, mapping->site));
    if (linked_heaps_records_blocks_of(call) && !is_allocator_call(call)) {
        search->failed =
            search->failed || !ARRAY_PUSH(&search->doubtful, (struct mapped){*mapping, false});
    }
}

static struct mapped *find(const struct search *search, uint64_t address)
{
    size_t rank = ARRAY_RANK(&search->doubtful, address);
    struct mapped *mapped = rank > 0 ? &search->doubtful.items[rank - 1] : NULL;
    return mapped != NULL && address - mapped->mapping.address < mapped->mapping.size ? mapped
                                                                                      : NULL;
}

static void mark(void *context, const struct sample *block)
{
    struct mapped *mapped = find(context, block->address);
    if (mapped != NULL) {
        mapped->has_block = true;
    }
}

/* The mapping must still be there, or the block may lie in a later one at its address. */
static void learn(void *context, const struct sample *mapping)
{
    const struct search *search = context;
    const struct mapped *mapped = find(search, mapping->address);
    uint64_t call = call_of(stack_table_site(search->stacks, mapping->site));
    if (mapped != NULL && mapped->has_block && mapped->mapping.site == mapping->site &&
        mapped->mapping.time == mapping->time && !is_allocator_call(call) &&
        call_count < MAX_CALLS) {
        calls[call_count++] = call;
    }
}

bool heap_pages_drop(const struct sampler_state *state, struct site_totals *totals, uint32_t count)
{
    struct search search = {.stacks = state->stacks};
    map_set_each(state->mappings, collect, &search);
    if (search.doubtful.count > 0) {
        live_set_each(mark, &search);
        map_set_each(state->mappings, learn, &search);
    }
    ARRAY_FREE(&search.doubtful);
    for (uint32_t id = 0; call_count > 0 && id < count; id++) {
        uint64_t call = call_of(stack_table_site(state->stacks, id));
        if (is_allocator_call(call) && linked_heaps_records_blocks_of(call)) {
            totals[id] = (struct site_totals){0};
        }
    }
    return !search.failed;
}
