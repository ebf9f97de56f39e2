#include "protocol/census.h"

#include <inttypes.h>
#include <string.h>

#include "protocol/hprof/format.h"
#include "protocol/origin.h"

void census_append_name(struct buffer *out, const struct heap_type *types, uint32_t type,
                        uint64_t size)
{
    if (types[type].name[0] == '\0') {
        buffer_printf(out, HPROF_UNTYPED "(%" PRIu64 ")", size);
    } else {
        buffer_printf(out, "%s", types[type].name);
    }
}

static json_t *new_entry(const struct census_group *group, struct census_names names)
{
    struct buffer name = {0};
    census_append_name(&name, names.types, group->type, group->size);
    json_t *entry = json_object();
    json_put_text(entry, "name", buffer_text(&name));
    buffer_free(&name);
    if (names.mangled && names.types[group->type].name[0] != '\0' &&
        names.types[group->type].traits == 0) {
        json_put_flag(entry, "mangled", true);
    }
    return entry;
}

static void add_blocks(json_t *object, const char *blocks_key, const char *bytes_key,
                       uint64_t blocks, uint64_t size)
{
    json_add_figure(object, blocks_key, blocks);
    json_add_figure(object, bytes_key, blocks * size);
}

static uint64_t leaked_blocks(const struct census_group *group)
{
    return group->blocks[REACH_LEAKED] + group->blocks[REACH_LEAKED_INDIRECTLY];
}

static bool cut_list(json_t *result, const char *key)
{
    json_t *list = json_object_get(result, key);
    size_t count = json_array_size(list);
    for (size_t i = count; i > CENSUS_MAX_ENTRIES; i--) {
        json_add_figure(result, "omitted_bytes",
                        json_get_figure(json_array_get(list, i - 1), "bytes"));
        json_array_remove(list, i - 1);
    }
    if (count > CENSUS_MAX_ENTRIES) {
        json_put_note(result, "only the largest %d of %zu %s are listed; the totals count all",
                      CENSUS_MAX_ENTRIES, count, key);
    }
    return list != NULL;
}

bool census_put_types(const struct census *census, struct census_names names, json_t *result,
                      struct error *err)
{
    /* A type has one entry, whatever its sizes and however many modules define it. */
    json_t *by_name = json_object();
    json_add_figure(result, "blocks", 0);
    json_add_figure(result, "bytes", 0);
    json_t *list = json_put_array(result, "types");
    for (const struct census_group *group = census->groups.items;
         group != NULL && group < census->groups.items + census->groups.count; group++) {
        json_t *fresh = new_entry(group, names);
        json_t *entry = json_object_get(by_name, json_get_text(fresh, "name"));
        if (entry == NULL && json_object_set(by_name, json_get_text(fresh, "name"), fresh) == 0) {
            json_array_append(list, fresh);
            entry = fresh;
        }
        json_decref(fresh);
        uint64_t blocks = group->blocks[REACH_LIVE] + leaked_blocks(group);
        json_t *sums[] = {entry, result};
        for (size_t i = 0; i < COUNT_OF(sums); i++) {
            add_blocks(sums[i], "blocks", "bytes", blocks, group->size);
        }
    }
    json_decref(by_name);
    return (!census->failed && json_sort_down(list, "bytes") && cut_list(result, "types")) ||
           error_no_memory(err);
}

static void add_parts(json_t *object, const struct census_group *group)
{
    add_blocks(object, "direct_blocks", "direct_bytes", group->blocks[REACH_LEAKED], group->size);
    add_blocks(object, "indirect_blocks", "indirect_bytes", group->blocks[REACH_LEAKED_INDIRECTLY],
               group->size);
}

/* A group with its type. Groups of one size and name differ in their allocation stacks, and make
 * one entry of the list of leaks. */
struct typed_group {
    const struct census_group *group;
    const struct heap_type *type;
};

static int compare_size_and_name(const struct typed_group *first, const struct typed_group *second)
{
    int order = compare_u64(first->group->size, second->group->size);
    return order != 0 ? order : strcmp(first->type->name, second->type->name);
}

/* Within one size and name, the likeliest source of leaks comes first. */
static int compare_groups(const void *left, const void *right)
{
    const struct typed_group *first = left;
    const struct typed_group *second = right;
    int order = compare_size_and_name(first, second);
    order =
        order != 0 ? order : compare_u64(leaked_blocks(second->group), leaked_blocks(first->group));
    return order != 0
               ? order
               : compare_u64(second->group->blocks[REACH_LIVE], first->group->blocks[REACH_LIVE]);
}

static void put_sites(json_t *entry, const struct typed_group *groups, size_t count)
{
    uint64_t size = groups->group->size;
    uint64_t unsampled = 0;
    const struct heap_type *likeliest = NULL;
    for (size_t i = 0, listed = 0; i < count; i++) {
        uint64_t blocks = leaked_blocks(groups[i].group);
        bool has_site = groups[i].type->frames.count > 0;
        unsampled += has_site ? 0 : blocks;
        likeliest = likeliest == NULL && has_site ? groups[i].type : likeliest;
        if (has_site && blocks > 0 && listed++ < ORIGIN_LISTED_SITES) {
            origin_add(entry, groups[i].type, blocks, blocks * size);
        }
    }
    if (unsampled > 0 && likeliest != NULL) {
        json_put_flag(origin_add(entry, likeliest, unsampled, unsampled * size), "inferred", true);
    }
}

static void put_leak_entry(json_t *result, const struct typed_group *groups, size_t count,
                           struct census_names names)
{
    json_t *entry = new_entry(groups->group, names);
    json_put_figure(entry, "size_bytes", groups->group->size);
    if ((groups->type->traits & (TRAIT_OF_RUNTIME | TRAIT_PART)) == TRAIT_OF_RUNTIME) {
        json_put_flag(entry, "reference_counted", true);
    }
    json_t *examples = json_array();
    for (const struct typed_group *member = groups; member < groups + count; member++) {
        const struct census_group *group = member->group;
        add_blocks(result, "leaked_blocks", "leaked_bytes", leaked_blocks(group), group->size);
        add_parts(result, group);
        add_blocks(entry, "blocks", "bytes", leaked_blocks(group), group->size);
        add_parts(entry, group);
        for (size_t i = 0; i < leaked_blocks(group) && i < CENSUS_EXAMPLES &&
                           json_array_size(examples) < CENSUS_EXAMPLES;
             i++) {
            json_array_append_new(examples, json_sprintf("0x%" PRIx64, group->examples[i]));
        }
    }
    json_object_set_new(entry, "examples", examples);
    put_sites(entry, groups, count);
    json_array_append_new(json_object_get(result, "groups"), entry);
}

bool census_put_leaks(const struct census *census, struct census_names names, json_t *result,
                      struct error *err)
{
    add_blocks(result, "leaked_blocks", "leaked_bytes", 0, 0);
    add_parts(result, &(struct census_group){0});
    json_t *list = json_put_array(result, "groups");
    size_t count = census->groups.count;
    struct typed_group *all = memory_alloc(count * sizeof *all);
    if (all == NULL) {
        return error_no_memory(err);
    }
    for (size_t i = 0; i < count; i++) {
        all[i] = (struct typed_group){&census->groups.items[i],
                                      &names.types[census->groups.items[i].type]};
    }
    array_sort(all, count, sizeof *all, compare_groups);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_size_and_name(&all[first], &all[end]) == 0) {
            end++;
        }
        if (leaked_blocks(all[first].group) > 0) {
            put_leak_entry(result, all + first, end - first, names);
        }
    }
    memory_free(all);
    return (!census->failed && json_sort_down(list, "bytes") && cut_list(result, "groups")) ||
           error_no_memory(err);
}

static void put_deltas(json_t *now, const json_t *before)
{
    json_object_set_new(now, "blocks_delta",
                        json_integer(json_integer_value(json_object_get(now, "blocks")) -
                                     json_integer_value(json_object_get(before, "blocks"))));
    json_object_set_new(now, "bytes_delta",
                        json_integer(json_integer_value(json_object_get(now, "bytes")) -
                                     json_integer_value(json_object_get(before, "bytes"))));
}

bool census_put_growth(json_t *result, const json_t *baseline, struct error *err)
{
    json_t *unmatched = json_object();
    json_t *list = json_object_get(result, "types");
    size_t i = 0;
    json_t *entry = NULL;
    json_array_foreach (json_object_get(baseline, "types"), i, entry) {
        json_object_set(unmatched, json_get_text(entry, "name"), entry);
    }
    json_array_foreach (list, i, entry) {
        put_deltas(entry, json_object_get(unmatched, json_get_text(entry, "name")));
        json_object_del(unmatched, json_get_text(entry, "name"));
    }
    const char *name = NULL;
    json_object_foreach (unmatched, name, entry) {
        json_t *gone = json_copy(entry);
        json_put_figure(gone, "blocks", 0);
        json_put_figure(gone, "bytes", 0);
        put_deltas(gone, entry);
        json_array_append_new(list, gone);
    }
    json_decref(unmatched);
    put_deltas(result, baseline);
    if (json_object_get(result, "omitted_bytes") != NULL ||
        json_object_get(baseline, "omitted_bytes") != NULL) {
        json_put_note(
            result, "a small type that one of the two lists left out appears to have come or gone");
    }
    return json_sort_down(list, "bytes_delta") || error_no_memory(err);
}
