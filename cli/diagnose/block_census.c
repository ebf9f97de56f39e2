#include "cli/diagnose/block_census.h"

#include "common/os/system.h"

enum {
    /* A gap this small is an allocator's header, not free memory. */
    HEADER_BYTES = 16,
    /* A pooled object pins at most this much on each side: half of a runtime's smallest arena. */
    HALF_ARENA_BYTES = 128 * 1024,
    MAX_SURVIVORS = 5
};

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct block_census *census = context;
    census->catalog = catalog;
    return census->next.begin(census->next.context, catalog, err);
}

static void charge_previous(struct block_census *census, uint64_t bytes)
{
    bytes += census->previous_pins;
    if (bytes == 0 || census->previous.size == 0) {
        return;
    }
    census_add(&census->pinning, &census->previous);
    census->pinning.failed =
        census->pinning.failed || (census->pinned_bytes.count < census->pinning.groups.count &&
                                   !ARRAY_PUSH(&census->pinned_bytes, 0));
    if (!census->pinning.failed) {
        census->pinned_bytes.items[census->pinning.recent] += bytes;
    }
}

static bool is_pooled(const struct block_census *census, const struct heap_block *block)
{
    return (census->catalog->types.items[block->type].traits & TRAIT_POOLED) != 0 &&
           block->size <= HEAP_SMALL_BYTES;
}

/* A block pins the free bytes that share a page with it. Two on one page share those between. */
static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    struct block_census *census = context;
    uint64_t page = system_page_size();
    uint64_t start = census->previous.address + census->previous.size;
    uint64_t gap = block->address - start;
    uint64_t behind = gap > HEADER_BYTES ? align_up(start, page) - start : 0;
    uint64_t before =
        gap > HEADER_BYTES && block->address % page > HEADER_BYTES ? block->address % page : 0;
    if (behind + before > gap) {
        behind = before = gap / 2;
    }
    if (is_pooled(census, block) && is_pooled(census, &census->previous)) {
        behind = before = min_u64(gap / 2, HALF_ARENA_BYTES);
    }
    charge_previous(census, behind);
    census->previous =
        (struct heap_block){.address = block->address, .size = block->size, .type = block->type};
    census->previous_pins = before;
    if (block->reach != REACH_LIVE) {
        census_add(&census->leaked, block);
    }
    return census->next.block(census->next.context, block, err);
}

static bool put_survivors(const struct block_census *census)
{
    json_t *list = json_put_array(census->result, "survivors");
    json_t *by_name = json_object();
    for (size_t i = 0; i < census->pinned_bytes.count; i++) {
        const struct census_group *group = &census->pinning.groups.items[i];
        struct buffer name = {0};
        census_append_name(&name, census->catalog->types.items, group->type, group->size);
        /* A runtime's class has objects of many sizes. */
        bool is_class = census->catalog->types.items[group->type].traits != 0;
        json_t *item = is_class ? json_object_get(by_name, buffer_text(&name)) : NULL;
        if (item == NULL) {
            item = json_push_object(list);
            json_put_text(item, "name", buffer_text(&name));
            json_object_set(by_name, buffer_text(&name), item);
        }
        json_add_figure(item, "blocks",
                        group->blocks[REACH_LIVE] + group->blocks[REACH_LEAKED] +
                            group->blocks[REACH_LEAKED_INDIRECTLY]);
        json_add_figure(item, "pinned_bytes", census->pinned_bytes.items[i]);
        buffer_free(&name);
    }
    json_decref(by_name);
    bool sorted = json_sort_down(list, "pinned_bytes");
    for (size_t count = json_array_size(list); count > MAX_SURVIVORS; count--) {
        json_array_remove(list, count - 1);
    }
    return sorted && !census->pinning.failed;
}

static bool on_end(void *context, struct error *err)
{
    struct block_census *census = context;
    charge_previous(census, 0);
    struct census_names names = {census->catalog->types.items, false};
    if (!census_put_leaks(&census->leaked, names, json_put_object(census->result, "leaks"), err)) {
        return false;
    }
    if (!put_survivors(census)) {
        return error_no_memory(err);
    }
    return census->next.end(census->next.context, err);
}

struct heap_consumer block_census_consumer(struct block_census *census)
{
    return (struct heap_consumer){on_begin, on_block, NULL, on_end, census};
}

void block_census_free(struct block_census *census)
{
    census_free(&census->leaked);
    census_free(&census->pinning);
    ARRAY_FREE(&census->pinned_bytes);
}
