#include "cli/render/holders.h"

#include <inttypes.h>
#include <string.h>

#include "cli/render/origin.h"
#include "cli/render/table.h"
#include "common/array.h"

static const char *blocks_word(const json_t *object, const char *key)
{
    return json_get_figure(object, key) == 1 ? "block" : "blocks";
}

static void append_root(const json_t *root, struct buffer *out)
{
    const char *kind = json_get_text(root, "kind");
    if (strcmp(kind, "thread") == 0 || strcmp(kind, "mapping") == 0) {
        buffer_printf(out, "%s \"%s\"", kind, json_get_text(root, "name"));
    } else {
        buffer_printf(out, "%s", json_get_text(root, "name"));
    }
    if (json_get_figure(root, "tid") != FIGURE_UNKNOWN) {
        buffer_printf(out, " (tid %" PRIu64 ")", json_get_figure(root, "tid"));
    }
}

/* "session_cache", "thread "worker" (tid 7)", "Node, shared by a and b,". */
static void append_subject(const json_t *holder, struct buffer *out)
{
    const json_t *held_by = json_object_get(holder, "held_by");
    size_t count = json_array_size(held_by);
    bool has_others = json_get_flag(holder, "held_by_others");
    append_root(holder, out);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "%s",
                      i == 0                        ? ", shared by "
                      : i + 1 < count || has_others ? ", "
                                                    : " and ");
        append_root(json_array_get(held_by, i), out);
    }
    buffer_printf(out, "%s", has_others ? " and others," : count > 0 ? "," : "");
}

static void append_holder(const json_t *holder, uint64_t whole, struct buffer *out)
{
    append_subject(holder, out);
    buffer_printf(out, " retains %s in %s %s (%s)\n", label_bytes(holder, "retained_bytes").text,
                  label_count(holder, "retained_blocks").text,
                  blocks_word(holder, "retained_blocks"),
                  label_share(json_get_figure(holder, "retained_bytes"), whole).text);
    size_t i = 0;
    const json_t *type = NULL;
    json_array_foreach (json_object_get(holder, "types"), i, type) {
        buffer_printf(out, "  %10s %11s  %s\n", label_bytes(type, "bytes").text,
                      label_count(type, "blocks").text, json_get_text(type, "name"));
    }
    origin_render(holder, out);
}

void holders_render(const json_t *result, size_t rows, struct buffer *out)
{
    const json_t *holders = json_object_get(result, "holders");
    uint64_t whole = json_get_figure(result, "bytes");
    uint64_t held = json_get_figure(result, "held_bytes");
    uint64_t rest = held;
    size_t shown = min_u64(rows, json_array_size(holders));
    for (size_t i = 0; i < shown; i++) {
        append_holder(json_array_get(holders, i), whole, out);
        rest -= json_get_figure(json_array_get(holders, i), "retained_bytes");
    }
    uint64_t hidden = json_get_figure(result, "holder_count") - shown;
    if (hidden > 0) {
        buffer_printf(out, "%s more, with %s, not shown; see --top\n", units_count(hidden).text,
                      units_bytes(rest).text);
    }
    buffer_printf(out, "Held: %s in %s %s", units_bytes(held).text,
                  label_count(result, "held_blocks").text, blocks_word(result, "held_blocks"));
    if (whole != FIGURE_UNKNOWN && whole > held) {
        buffer_printf(out, "; another %s is leaked", units_bytes(whole - held).text);
    }
    buffer_printf(out, "\n");
}

static void append_verdict(const json_t *path, struct buffer *out)
{
    const json_t *root = json_object_get(path, "root");
    buffer_printf(out, "%s is ", json_get_text(path, "address"));
    if (root == NULL) {
        buffer_printf(out, "leaked: %s\n",
                      json_array_size(json_object_get(path, "steps")) > 1
                          ? "only other leaked blocks lead to it"
                          : "no root leads to it");
        return;
    }
    buffer_printf(out, "reached from ");
    append_root(root, out);
    if (json_object_get(root, "place") != NULL) {
        buffer_printf(out, ", in %s", json_get_text(root, "place"));
    }
    buffer_printf(out, "\n");
}

void holders_render_path(const json_t *result, struct buffer *out)
{
    const json_t *path = json_object_get(result, "path");
    const json_t *before = json_object_get(path, "root");
    append_verdict(path, out);
    struct table table = {.alignment = "rlrrl"};
    table_row(&table, "Through\tBlock\tSize\tRetains\tType");
    size_t i = 0;
    const json_t *step = NULL;
    json_array_foreach (json_object_get(path, "steps"), i, step) {
        struct label through = {"-"};
        if (json_object_get(step, "skipped_blocks") != NULL) {
            table_row(&table, "...\t%s more\t\t\t", label_count(step, "skipped_blocks").text);
        } else if (json_get_figure(before, "offset_bytes") != FIGURE_UNKNOWN) {
            snprintf(through.text, sizeof through.text, "+0x%" PRIx64,
                     json_get_figure(before, "offset_bytes"));
        }
        table_row(&table, "%s\t%s\t%s\t%s\t%s", through.text, json_get_text(step, "address"),
                  label_bytes(step, "size_bytes").text, label_bytes(step, "retained_bytes").text,
                  json_get_text(step, "name"));
        before = step;
    }
    table_flush(&table, out);
    origin_render(before, out);
}

void holders_render_growth(const json_t *result, size_t rows, struct buffer *out)
{
    const json_t *growth = json_object_get(result, "holder_growth");
    size_t count = json_array_size(growth);
    if (count == 0) {
        buffer_printf(out, "No holder has grown or shrunk\n");
        return;
    }
    struct table table = {.alignment = "rrrrll"};
    table_row(&table, "Growth\tIn blocks\tRetains\tBlocks\tKind\tHolder");
    for (size_t i = 0; i < min_u64(rows, count); i++) {
        const json_t *holder = json_array_get(growth, i);
        table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s",
                  label_bytes_change(holder, "retained_bytes_delta").text,
                  label_count_change(holder, "retained_blocks_delta").text,
                  label_bytes(holder, "retained_bytes").text,
                  label_count(holder, "retained_blocks").text, json_get_text(holder, "kind"),
                  json_get_text(holder, "name"));
    }
    table_flush(&table, out);
    table_append_rest(count - min_u64(rows, count), out);
}
