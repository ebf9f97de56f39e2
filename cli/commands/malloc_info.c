#include "cli/commands/view.h"
#include "common/array.h"

static void render_arenas(const json_t *arenas, struct buffer *out)
{
    struct table table = {.alignment = "rrrrrrr"};
    bool has_chunks = json_get_figure(json_array_get(arenas, 0), "top_bytes") != FIGURE_UNKNOWN;
    table_row(&table, "Arena\tSize\tIn use\tFree%s",
              has_chunks ? "\tFree chunks\tIn fast bins\tAt the top" : "");
    for (size_t i = 0; i < json_array_size(arenas); i++) {
        const json_t *arena = json_array_get(arenas, i);
        if (!has_chunks) {
            table_row(&table, "%s\t%s\t%s\t%s", label_count(arena, "arena").text,
                      label_bytes(arena, "system_bytes").text,
                      label_bytes(arena, "in_use_bytes").text,
                      label_bytes(arena, "free_bytes").text);
            continue;
        }
        table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", label_count(arena, "arena").text,
                  label_bytes(arena, "system_bytes").text, label_bytes(arena, "in_use_bytes").text,
                  label_bytes(arena, "free_bytes").text, label_count(arena, "free_chunks").text,
                  label_bytes(arena, "fast_bytes").text, label_bytes(arena, "top_bytes").text);
    }
    buffer_printf(out, "\n");
    table_flush(&table, out);
}

static void render_free_sizes(const json_t *classes, struct buffer *out)
{
    struct table table = {.alignment = "rrr"};
    table_row(&table, "Free chunks from\tChunks\tBytes");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *item = json_array_get(classes, i);
        table_row(&table, "%s\t%s\t%s", label_bytes(item, "from_bytes").text,
                  label_count(item, "chunks").text, label_bytes(item, "bytes").text);
    }
    buffer_printf(out, "\n");
    table_flush(&table, out);
}

static void render_size_classes(const json_t *classes, struct buffer *out)
{
    struct table table = {.alignment = "rrrr"};
    table_row(&table, "Size class\tBlocks\tIn use\tFree");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *item = json_array_get(classes, i);
        table_row(&table, "%s\t%s\t%s\t%s", label_bytes(item, "size_bytes").text,
                  label_count(item, "blocks").text, label_bytes(item, "in_use_bytes").text,
                  label_bytes(item, "free_bytes").text);
    }
    buffer_printf(out, "\n");
    table_flush(&table, out);
}

static void add_own_figures(struct table *table, const json_t *own)
{
    static const char *const rows[][2] = {
        {"Active", "active_bytes"},
        {"Resident at most", "resident_bytes"},
        {"Dirty", "dirty_bytes"},
        {"Muzzy", "muzzy_bytes"},
        {"Retained", "retained_bytes"},
        {"Metadata", "metadata_bytes"},
        {"Free in the page heap", "pageheap_free_bytes"},
        {"Free in the central cache", "central_cache_free_bytes"},
        {"Free in the transfer cache", "transfer_cache_free_bytes"},
        {"Free in thread caches", "thread_cache_free_bytes"},
        {"Free in per-CPU caches", "cpu_cache_free_bytes"},
        {"Free in sharded caches", "sharded_transfer_cache_free_bytes"},
        {"Given back", "pageheap_unmapped_bytes"},
        {"Committed", "committed_bytes"},
        {"Peak committed", "peak_committed_bytes"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        table_bytes(table, rows[i][0], own, rows[i][1]);
    }
}

static void render_allocator(const char *heading, const json_t *result, struct buffer *out)
{
    const json_t *allocator = json_object_get(result, "allocator");
    const char *version = json_get_text(allocator, "version");
    const char *module = json_get_text(allocator, "module");
    buffer_printf(out, "%s: %s%s%s%s%s\n", heading, json_get_text(allocator, "name"),
                  version[0] != '\0' ? " " : "", version, module[0] != '\0' ? " in " : "", module);
    struct table table = {.alignment = "lrl"};
    table_bytes(&table, "In use", result, "in_use_bytes");
    if (json_get_figure(result, "mapped_bytes") != FIGURE_UNKNOWN) {
        table_row(&table, "  in mapped blocks\t%s\t(%s)", label_bytes(result, "mapped_bytes").text,
                  label_count(result, "mapped_blocks").text);
    }
    table_bytes(&table, "Free", result, "free_bytes");
    table_bytes(&table, "From the system", result, "system_bytes");
    add_own_figures(&table, json_object_get(result, "own"));
    table_flush(&table, out);
    if (json_array_size(json_object_get(result, "arenas")) > 0) {
        render_arenas(json_object_get(result, "arenas"), out);
    }
    if (json_array_size(json_object_get(result, "free_by_size")) > 0) {
        render_free_sizes(json_object_get(result, "free_by_size"), out);
    }
    if (json_array_size(json_object_get(result, "size_classes")) > 0) {
        render_size_classes(json_object_get(result, "size_classes"), out);
    }
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    if (json_get_flag(values, "raw")) {
        buffer_printf(out, "%s", json_get_text(result, "raw"));
        return;
    }
    render_allocator("Allocator", result, out);
    const json_t *others = json_object_get(result, "other_allocators");
    for (size_t i = 0; i < json_array_size(others); i++) {
        render_allocator("\nAlso in the process", json_array_get(others, i), out);
    }
}

const struct view view_malloc_info = {.render = render};
