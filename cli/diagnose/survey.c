#include "cli/diagnose/survey.h"

#include "common/os/system.h"

/* A gap this small is an allocator's header, not free memory. */
enum {
    HEADER_BYTES = 16,
    MAX_SURVIVORS = 5
};

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct block_survey *survey = context;
    survey->catalog = catalog;
    return survey->next.begin(survey->next.context, catalog, err);
}

static void charge_previous(struct block_survey *survey, uint64_t bytes)
{
    bytes += survey->previous_pins;
    if (bytes == 0 || survey->previous.size == 0) {
        return;
    }
    census_add(&survey->pinning, &survey->previous);
    survey->pinning.failed =
        survey->pinning.failed || (survey->pinned_bytes.count < survey->pinning.groups.count &&
                                   !ARRAY_PUSH(&survey->pinned_bytes, 0));
    if (!survey->pinning.failed) {
        survey->pinned_bytes.items[survey->pinning.recent] += bytes;
    }
}

/* A block pins the free bytes that share a page with it. Two on one page share those between. */
static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    struct block_survey *survey = context;
    uint64_t page = system_page_size();
    uint64_t start = survey->previous.address + survey->previous.size;
    uint64_t gap = block->address - start;
    uint64_t behind = gap > HEADER_BYTES ? align_up(start, page) - start : 0;
    uint64_t before =
        gap > HEADER_BYTES && block->address % page > HEADER_BYTES ? block->address % page : 0;
    if (behind + before > gap) {
        behind = before = gap / 2;
    }
    charge_previous(survey, behind);
    survey->previous =
        (struct heap_block){.address = block->address, .size = block->size, .type = block->type};
    survey->previous_pins = before;
    if (block->reach != REACH_LIVE) {
        census_add(&survey->leaked, block);
    }
    return survey->next.block(survey->next.context, block, err);
}

static bool put_survivors(const struct block_survey *survey)
{
    json_t *list = json_put_array(survey->result, "survivors");
    for (size_t i = 0; i < survey->pinned_bytes.count; i++) {
        const struct census_group *group = &survey->pinning.groups.items[i];
        struct buffer name = {0};
        census_append_name(&name, survey->catalog->types.items, group->type, group->size);
        json_t *item = json_push_object(list);
        json_put_text(item, "name", buffer_text(&name));
        json_put_figure(item, "blocks",
                        group->blocks[REACH_LIVE] + group->blocks[REACH_LEAKED] +
                            group->blocks[REACH_LEAKED_INDIRECTLY]);
        json_put_figure(item, "pinned_bytes", survey->pinned_bytes.items[i]);
        buffer_free(&name);
    }
    bool sorted = json_sort_down(list, "pinned_bytes");
    for (size_t count = json_array_size(list); count > MAX_SURVIVORS; count--) {
        json_array_remove(list, count - 1);
    }
    return sorted && !survey->pinning.failed;
}

static bool on_end(void *context, struct error *err)
{
    struct block_survey *survey = context;
    charge_previous(survey, 0);
    return census_put_leaks(&survey->leaked,
                            (struct census_names){survey->catalog->types.items, false},
                            json_put_object(survey->result, "leaks"), err) &&
           (put_survivors(survey) || error_no_memory(err)) &&
           survey->next.end(survey->next.context, err);
}

struct heap_consumer block_survey_consumer(struct block_survey *survey)
{
    return (struct heap_consumer){on_begin, on_block, NULL, on_end, survey};
}

void block_survey_free(struct block_survey *survey)
{
    census_free(&survey->leaked);
    census_free(&survey->pinning);
    ARRAY_FREE(&survey->pinned_bytes);
}
