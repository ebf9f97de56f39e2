#include "cli/commands/view.h"

static void render_arenas(const json_t *arenas, struct buffer *out)
{
    struct table table = {.alignment = "rrrrrrr"};
    table_row(&table, "Arena\tSize\tIn use\tFree\tFree chunks\tIn fast bins\tAt the top");
    for (size_t i = 0; i < json_array_size(arenas); i++) {
        const json_t *arena = json_array_get(arenas, i);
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

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    if (json_get_flag(values, "raw")) {
        buffer_printf(out, "%s", json_get_text(result, "raw"));
        return;
    }
    const json_t *allocator = json_object_get(result, "allocator");
    buffer_printf(out, "Allocator: %s %s\n", json_get_text(allocator, "name"),
                  json_get_text(allocator, "version"));
    struct table table = {.alignment = "lrl"};
    table_bytes(&table, "In use", result, "in_use_bytes");
    if (json_get_figure(result, "mapped_bytes") != FIGURE_UNKNOWN) {
        table_row(&table, "  in mapped blocks\t%s\t(%s)", label_bytes(result, "mapped_bytes").text,
                  label_count(result, "mapped_blocks").text);
    }
    table_bytes(&table, "Free", result, "free_bytes");
    table_bytes(&table, "From the system", result, "system_bytes");
    table_flush(&table, out);
    if (json_array_size(json_object_get(result, "arenas")) > 0) {
        render_arenas(json_object_get(result, "arenas"), out);
    }
    if (json_array_size(json_object_get(result, "free_by_size")) > 0) {
        render_free_sizes(json_object_get(result, "free_by_size"), out);
    }
}

const struct view view_malloc_info = {.render = render};
