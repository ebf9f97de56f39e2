#include "common/runtimes/anonymous/parts.h"

#include "common/runtimes/anonymous/finders.h"
#include "common/text.h"

static bool starts_module(const struct maps *maps, size_t index)
{
    const struct mapping *first = &maps->list.items[index];
    if (first->offset != 0 || first->inode == 0 || first->shared) {
        return false;
    }
    for (const struct mapping *next = first; next < maps->list.items + maps->list.count &&
                                             (next->inode == first->inode || next->inode == 0);
         next++) {
        if (next->executable && next->inode == first->inode) {
            return true;
        }
    }
    return false;
}

static bool is_named_as_runtime(const char *path)
{
    static const char *const prefixes[] = {"libjvm.so",  "libnode.so", "libv8.so",
                                           "libpython3", "node",       "python3"};
    bool is_named = false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        is_named = is_named || text_starts_with(text_base_name(path), prefixes[i]);
    }
    return is_named;
}

/* The program is the lowest module. To look into every library would make their pages resident. */
static void search_modules(struct part_search *search)
{
    const struct maps *maps = &search->regions->maps;
    bool is_program = true;
    for (size_t i = 0; i < maps->list.count; i++) {
        const struct mapping *first = &maps->list.items[i];
        if ((!is_program && !is_named_as_runtime(first->path)) || !starts_module(maps, i)) {
            continue;
        }
        is_program = false;
        struct reader_module module;
        if (reader_open_module(&search->reader, first->start, &module)) {
            java_find_parts(search, &module);
            v8_find_parts(search, &module);
            pymalloc_find_parts(search, &module);
        }
    }
}

/* Pages may have come in since the region was counted, and the parts must not exceed it. */
static void count_region(struct part_search *search, const struct region *region,
                         struct anonymous_parts *parts)
{
    uint64_t left = region->rss_bytes;
    for (size_t part = 0; part < ANONYMOUS_PARTS; part++) {
        const range_list *ranges = &search->ranges[part];
        size_t rank = ARRAY_RANK(ranges, region->range.start);
        for (size_t i = rank > 0 ? rank - 1 : 0;
             left > 0 && i < ranges->count && ranges->items[i].start < region->range.end; i++) {
            struct range both = {max_u64(ranges->items[i].start, region->range.start),
                                 min_u64(ranges->items[i].end, region->range.end)};
            if (both.start < both.end) {
                uint64_t bytes = min_u64(residency_count_bytes(&search->residency, both), left);
                parts->bytes[part] += bytes;
                left -= bytes;
            }
        }
    }
}

struct anonymous_parts anonymous_parts_measure(const struct regions *regions)
{
    struct anonymous_parts parts = {0};
    struct part_search search = {.regions = regions};
    residency_open(&search.residency, &regions->maps);
    go_find_parts(&search);
    if (reader_open(&search.reader, &regions->maps)) {
        search_modules(&search);
        reader_close(&search.reader);
    }
    for (size_t part = 0; part < ANONYMOUS_PARTS; part++) {
        ranges_merge(&search.ranges[part]);
    }
    for (size_t i = 0; i < regions->list.count; i++) {
        if (regions->list.items[i].kind == REGION_ANONYMOUS) {
            count_region(&search, &regions->list.items[i], &parts);
        }
    }
    for (size_t part = 0; part < ANONYMOUS_PARTS; part++) {
        if (search.is_spoiled[part] || !residency_is_sure(&search.residency, parts.bytes[part])) {
            parts.bytes[part] = 0;
        }
        ARRAY_FREE(&search.ranges[part]);
    }
    residency_close(&search.residency);
    return parts;
}
