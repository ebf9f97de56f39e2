#include "cli/render/census.h"

#include "cli/render/origin.h"
#include "cli/render/table.h"
#include "cli/symbols/symbols.h"
#include "common/array.h"
#include "protocol/coverage.h"

void census_demangle(json_t *result, const char *key)
{
    size_t i = 0;
    json_t *entry = NULL;
    json_array_foreach (json_object_get(result, key), i, entry) {
        if (json_get_flag(entry, "mangled")) {
            struct buffer name = {0};
            symbols_demangle_type(json_get_text(entry, "name"), &name);
            json_put_text(entry, "name", buffer_text(&name));
            json_object_del(entry, "mangled");
            buffer_free(&name);
        }
    }
}

void census_keep_top(json_t *result, const char *key, const json_t *values)
{
    json_t *list = json_object_get(result, key);
    for (size_t count = json_array_size(list); count > json_get_figure(values, "top"); count--) {
        json_array_remove(list, count - 1);
    }
}

size_t census_rows(const json_t *values)
{
    uint64_t top = json_get_figure(values, "top");
    return top != FIGURE_UNKNOWN ? top : CENSUS_USUAL_ROWS;
}

static void add_type_row(struct table *table, const json_t *entry, const char *name,
                         bool with_growth)
{
    if (with_growth) {
        table_row(table, "%s\t%s\t%s\t%s\t%s", label_bytes_change(entry, "bytes_delta").text,
                  label_count_change(entry, "blocks_delta").text, label_bytes(entry, "bytes").text,
                  label_count(entry, "blocks").text, name);
    } else {
        table_row(table, "%s\t%s\t%s", label_bytes(entry, "bytes").text,
                  label_count(entry, "blocks").text, name);
    }
}

void census_render_types(const json_t *result, size_t rows, struct buffer *out)
{
    const json_t *types = json_object_get(result, "types");
    bool with_growth = json_object_get(result, "bytes_delta") != NULL;
    struct table table = {.alignment = with_growth ? "rrrrl" : "rrl"};
    table_row(&table, "%sBytes\tBlocks\tType", with_growth ? "Growth\tIn blocks\t" : "");
    size_t shown = 0;
    size_t hidden = 0;
    for (size_t i = 0; i < json_array_size(types); i++) {
        const json_t *entry = json_array_get(types, i);
        if (with_growth && json_integer_value(json_object_get(entry, "bytes_delta")) == 0) {
            continue;
        }
        if (shown++ < rows) {
            add_type_row(&table, entry, json_get_text(entry, "name"), with_growth);
        } else {
            hidden++;
        }
    }
    add_type_row(&table, result, "in all", with_growth);
    table_flush(&table, out);
    table_append_rest(hidden, out);
}

static const char *describe_no_leaks(const json_t *result)
{
    if (coverage_is_partial(result)) {
        return "No leaks found in the part of the heap that was seen";
    }
    if (json_array_size(json_object_get(result, "suppressions")) > 0) {
        return "No leaks other than the suppressed ones";
    }
    return "No leaks: every block can be reached";
}

void census_render_leaks(const json_t *result, size_t rows, struct buffer *out)
{
    const json_t *groups = json_object_get(result, "groups");
    if (json_get_figure(result, "leaked_blocks") == 0) {
        buffer_printf(out, "%s\n", describe_no_leaks(result));
        return;
    }
    buffer_printf(
        out, "Leaked: %s in %s (%s directly, %s indirectly)\n",
        label_bytes(result, "leaked_bytes").text, label_blocks(result, "leaked_blocks").text,
        label_bytes(result, "direct_bytes").text, label_bytes(result, "indirect_bytes").text);
    struct table table = {.alignment = "rrrrll"};
    table_row(&table, "Bytes\tDirect\tIndirect\tSize\tFor example\tType");
    for (size_t i = 0; i < min_u64(rows, json_array_size(groups)); i++) {
        const json_t *group = json_array_get(groups, i);
        const char *example =
            json_string_value(json_array_get(json_object_get(group, "examples"), 0));
        table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s", label_bytes(group, "bytes").text,
                  label_count(group, "direct_blocks").text,
                  label_count(group, "indirect_blocks").text, label_bytes(group, "size_bytes").text,
                  example != NULL ? example : "-", json_get_text(group, "name"));
    }
    table_flush(&table, out);
    table_append_rest(json_array_size(groups) - min_u64(rows, json_array_size(groups)), out);
    for (size_t i = 0; i < min_u64(rows, json_array_size(groups)); i++) {
        const json_t *group = json_array_get(groups, i);
        if (json_object_get(group, "sites") != NULL) {
            buffer_printf(out, "\n%s\n", json_get_text(group, "name"));
            origin_render(group, out);
        }
    }
}

void census_append_unlisted(const json_t *result, struct buffer *out)
{
    size_t i = 0;
    const json_t *heap = NULL;
    json_array_foreach (json_object_get(result, "unlisted_heaps"), i, heap) {
        const char *module = text_base_name(json_get_text(heap, "module"));
        buffer_printf(out, "%s%.60s%s%.100s", i > 0 ? " and " : "",
                      json_get_text(heap, "allocator"), module[0] != '\0' ? " in " : "", module);
    }
}

void census_render_unexamined(const json_t *result, struct buffer *out)
{
    if (json_get_figure(result, "unexamined_bytes") == FIGURE_UNKNOWN) {
        return;
    }
    buffer_printf(out, "Not examined: %s of anonymous memory outside the heap",
                  label_bytes(result, "unexamined_bytes").text);
    if (json_array_size(json_object_get(result, "unlisted_heaps")) > 0) {
        buffer_printf(out, ", with the blocks of ");
        census_append_unlisted(result, out);
    }
    buffer_printf(out, "\n");
}
