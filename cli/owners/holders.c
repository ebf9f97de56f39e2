#include "cli/owners/holders.h"

#include <inttypes.h>
#include <string.h>

#include "cli/owners/words.h"
#include "cli/render/origin.h"
#include "cli/render/table.h"
#include "common/array.h"

enum {
    /* These lists follow the owners, and only add to them. */
    USUAL_ROWS = 5,
    SMALL_DIVISOR = 100
};

static size_t rows_of(const json_t *values)
{
    uint64_t top = json_get_figure(values, "top");
    return top != FIGURE_UNKNOWN ? top : USUAL_ROWS;
}

static bool is_shared(const json_t *holder)
{
    return strcmp(json_get_text(holder, "kind"), "shared") == 0;
}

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

static void append_sharers(const json_t *holder, struct buffer *out)
{
    const json_t *held_by = json_object_get(holder, "held_by");
    size_t count = json_array_size(held_by);
    bool has_others = json_get_flag(holder, "held_by_others");
    for (size_t i = 0; i < count; i++) {
        if (i > 0) {
            buffer_printf(out, i + 1 == count && !has_others ? " and " : ", ");
        }
        append_root(json_array_get(held_by, i), out);
    }
    buffer_printf(out, "%s", has_others ? " and others" : "");
}

/* The name of a shared part is a type or a size, and that of a mapping is not the program's. So
 * neither stands where the reader expects an owner. */
static void append_subject(const json_t *holder, struct buffer *out)
{
    if (is_shared(holder)) {
        append_sharers(holder, out);
        buffer_printf(out, " share");
    } else if (words_is_mapping(holder)) {
        buffer_printf(out, "no named owner: pointers in ");
        append_root(holder, out);
        buffer_printf(out, " retain");
    } else {
        append_root(holder, out);
        buffer_printf(out, " retains");
    }
}

static void append_holder(const json_t *holder, uint64_t whole, struct buffer *out)
{
    uint64_t bytes = json_get_figure(holder, "retained_bytes");
    const char *mostly = words_mostly(json_object_get(holder, "types"), "bytes", bytes);
    buffer_printf(out, "  ");
    append_subject(holder, out);
    buffer_printf(out, " %s in %s %s (%s)", label_bytes(holder, "retained_bytes").text,
                  label_count(holder, "retained_blocks").text,
                  blocks_word(holder, "retained_blocks"), label_share(bytes, whole).text);
    if (mostly != NULL) {
        const json_t *largest = json_array_get(json_object_get(holder, "types"), 0);
        buffer_printf(out, "; %s%s", json_get_figure(largest, "bytes") < bytes ? "mostly " : "",
                      mostly);
    }
    buffer_printf(out, "\n");
}

/* The tree has divided what is shared, so unless the user asks for more, its sum is enough. */
static void append_list(const json_t *result, const json_t *values, struct buffer *out)
{
    uint64_t whole = json_get_figure(result, "bytes");
    bool is_brief = json_object_get(values, "top") == NULL;
    uint64_t rest_count = json_get_figure(result, "holder_count");
    uint64_t rest_bytes = json_get_figure(result, "held_bytes");
    uint64_t shared_bytes = 0;
    size_t shown = 0;
    if (rest_count > 0) {
        buffer_printf(out, "What only one root keeps alive%s:\n",
                      is_brief ? "" : ", and what several share");
    }
    size_t i = 0;
    const json_t *holder = NULL;
    json_array_foreach (json_object_get(result, "holders"), i, holder) {
        uint64_t bytes = json_get_figure(holder, "retained_bytes");
        if (is_brief && is_shared(holder)) {
            shared_bytes += bytes;
        } else if (shown < rows_of(values) && (!is_brief || bytes >= whole / SMALL_DIVISOR)) {
            append_holder(holder, whole, out);
            shown++;
        } else {
            continue;
        }
        rest_count--;
        rest_bytes -= bytes;
    }
    if (rest_count > 0) {
        buffer_printf(out, "  %s in %s %s holder%s; see --top\n", units_bytes(rest_bytes).text,
                      units_count(rest_count).text, shown > 0 ? "smaller" : "small",
                      rest_count == 1 ? "" : "s");
    }
    if (shared_bytes > 0) {
        buffer_printf(out, "Several roots lead to the other %s (%s)\n",
                      units_bytes(shared_bytes).text, label_share(shared_bytes, whole).text);
    }
}

void holders_render(const json_t *result, const json_t *values, struct buffer *out)
{
    uint64_t whole = json_get_figure(result, "bytes");
    uint64_t held = json_get_figure(result, "held_bytes");
    append_list(result, values, out);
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

void holders_render_growth(const json_t *result, const json_t *values, struct buffer *out)
{
    size_t rows = rows_of(values);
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
        struct buffer name = {0};
        if (is_shared(holder)) {
            append_sharers(holder, &name);
        } else {
            buffer_printf(&name, "%s%s", words_is_mapping(holder) ? "no named owner, from " : "",
                          json_get_text(holder, "name"));
        }
        table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s",
                  label_bytes_change(holder, "retained_bytes_delta").text,
                  label_count_change(holder, "retained_blocks_delta").text,
                  label_bytes(holder, "retained_bytes").text,
                  label_count(holder, "retained_blocks").text, json_get_text(holder, "kind"),
                  buffer_text(&name));
        buffer_free(&name);
    }
    table_flush(&table, out);
    table_append_rest(count - min_u64(rows, count), out);
}
