#include "cli/owners/text.h"

#include <string.h>

#include "cli/owners/cut.h"
#include "cli/owners/tree.h"
#include "cli/owners/words.h"
#include "cli/render/origin.h"
#include "cli/render/table.h"
#include "common/text.h"

enum {
    USUAL_ROWS = 12,
    USUAL_CHANGES = 10,
    /* A part under 1% gets no line, and does not end a chain of owners that share one line. */
    SMALL_DIVISOR = 100,
    SIZE_COLUMNS = 10,
    SHARE_COLUMNS = 7,
    MARGIN = SIZE_COLUMNS + SHARE_COLUMNS + 2,
    STEP_COLUMNS = 2,
    /* Inside a container's elements each step has its own blocks, so a chain may lose 10%. */
    ELEMENT_DIVISOR = 10,
    LONG_PATH_BYTES = 16,
};

/* By the index of an owner. A chain has one row, which is that of its last owner. */
struct row {
    bool is_shown;
    bool is_passed;      /* as a link of a chain */
    uint64_t head_bytes; /* of the chain's first owner */
    size_t above;        /* the owner of the row that this one is indented under, or 0 */
    int indent;
};

struct layout {
    owner_tree tree;
    struct row *rows;
    uint64_t whole_bytes; /* for the shares */
};

/* A container keeps its line, since it is what the reader knows by name and can count. */
static bool leads_on(const struct layout *layout, size_t index)
{
    const struct owner *owner = &layout->tree.items[index];
    uint64_t head_bytes = layout->rows[index].head_bytes;
    bool was_asked_for = owner->depth < cut_first_level(layout->tree.items[0].json);
    if (was_asked_for || owner->children == 0 || head_bytes == 0 || words_is_mapping(owner->json) ||
        owner_tree_enters_elements(&layout->tree, index + 1)) {
        return false;
    }
    bool is_element =
        json_get_flag(owner->json, "repeated") && json_object_get(owner->json, "entries") == NULL;
    return owner[1].all.bytes >=
           head_bytes - head_bytes / (is_element ? ELEMENT_DIVISOR : SMALL_DIVISOR);
}

/* Elements that have no parts add nothing to what the line of their container says. */
static bool repeats_container(const owner_tree *tree, size_t index)
{
    const struct owner *owner = &tree->items[index];
    return owner->children == 0 && tree->items[owner->parent].children == 1 &&
           strcmp(json_get_text(owner->json, "name"), "[]") == 0 &&
           json_object_get(owner->json, "entries") == NULL;
}

static void find_chains(struct layout *layout)
{
    layout->rows[0].indent = MARGIN - STEP_COLUMNS;
    for (size_t i = 1; i < layout->tree.count; i++) {
        const struct owner *owner = &layout->tree.items[i];
        const struct row *above = &layout->rows[owner->parent];
        struct row *row = &layout->rows[i];
        row->head_bytes = above->is_passed ? above->head_bytes : owner->all.bytes;
        row->indent = above->indent + (above->is_passed ? 0 : STEP_COLUMNS);
        row->above = above->is_passed ? above->above : owner->parent;
        row->is_passed = leads_on(layout, i);
    }
}

static bool heads_chain(const struct layout *layout, size_t index)
{
    return !layout->rows[layout->tree.items[index].parent].is_passed;
}

static bool choose_rows(struct layout *layout, const json_t *values)
{
    const owner_tree *tree = &layout->tree;
    uint64_t min_bytes = max_u64(tree->items[0].all.bytes / SMALL_DIVISOR, 1);
    size_t asked_depth = cut_first_level(tree->items[0].json);
    asked_depth -= json_object_get(values, "top") != NULL ? 0 : 1;
    uint64_t *sizes = memory_alloc(tree->count * sizeof *sizes);
    size_t count = 0;
    if (sizes == NULL) {
        return false;
    }
    for (size_t i = 1; i < tree->count; i++) {
        if (heads_chain(layout, i) && tree->items[i].depth > asked_depth &&
            !repeats_container(tree, i)) {
            sizes[count++] = tree->items[i].all.bytes;
        }
    }
    struct owner_quota quota = owner_quota_for(
        sizes, count, json_object_get(values, "depth") != NULL ? SIZE_MAX : USUAL_ROWS);
    layout->rows[0].is_shown = true;
    for (size_t i = 1; i < tree->count; i++) {
        const struct owner *owner = &tree->items[i];
        bool is_wanted = owner->position == 0;
        if (heads_chain(layout, i)) {
            is_wanted =
                owner->depth <= asked_depth ||
                (owner->all.bytes >= min_bytes && layout->rows[owner->parent].is_shown &&
                 !repeats_container(tree, i) && owner_quota_admits(&quota, owner->all.bytes));
        }
        layout->rows[i].is_shown = layout->rows[owner->parent].is_shown && is_wanted;
    }
    memory_free(sizes);
    return true;
}

static void append_margin(const struct layout *layout, uint64_t bytes, int indent,
                          struct buffer *out)
{
    buffer_printf(out, "%*s%*s%*s", SIZE_COLUMNS, units_bytes(bytes).text, SHARE_COLUMNS,
                  label_share(bytes, layout->whole_bytes).text,
                  indent - SIZE_COLUMNS - SHARE_COLUMNS, "");
}

static uint64_t shown_below(const struct layout *layout, size_t index)
{
    uint64_t bytes = 0;
    FOR_EACH_CHILD (&layout->tree, index, child) {
        bytes += layout->rows[child].is_shown ? layout->tree.items[child].all.bytes : 0;
    }
    return bytes;
}

/* Of a long path above, only the last member is repeated. */
static void append_path(const json_t *owner, const json_t *above, struct buffer *out)
{
    const char *path = words_title(owner);
    const char *head = json_get_text(above, "path");
    size_t cut = text_starts_with(path, head) ? strlen(head) : 0;
    while (cut > 0 && strchr(".>:", head[cut - 1]) == NULL) {
        cut--;
    }
    if (cut > LONG_PATH_BYTES) {
        buffer_printf(out, "...%s", path + cut + strspn(path + cut, " "));
    } else {
        buffer_printf(out, "%s", path);
    }
}

static void append_owner(const struct layout *layout, size_t index, struct buffer *out)
{
    const struct owner *owner = &layout->tree.items[index];
    int indent = layout->rows[index].indent;
    const json_t *above = layout->tree.items[layout->rows[index].above].json;
    append_margin(layout, owner->all.bytes, indent, out);
    append_path(owner->json, above, out);
    if (owner_growth(owner) != 0) {
        buffer_printf(out, "  (%s)", label_bytes_change(owner->json, "bytes_delta").text);
    }
    buffer_printf(out, "\n%*s", indent, "");
    if (words_is_all_shared(above)) {
        words_append_contents(owner->json, out);
    } else {
        words_append_about(owner->json, out);
    }
    buffer_printf(out, "\n");
    /* Otherwise the lines below have the same stacks. */
    if (shown_below(layout, index) <= owner->all.bytes / 2) {
        origin_render_largest(owner->json, indent, out);
    }
}

static void append_smaller(const struct layout *layout, size_t index, struct buffer *out)
{
    const struct owner *owner = &layout->tree.items[index];
    const struct row *row = &layout->rows[index];
    if (!row->is_shown || row->is_passed) {
        return;
    }
    uint64_t count = json_get_or_zero(owner->json, "omitted_owners");
    uint64_t bytes = json_get_or_zero(owner->json, "omitted_owner_bytes");
    FOR_EACH_CHILD (&layout->tree, index, child) {
        uint64_t hidden = layout->rows[child].is_shown ? 0 : layout->tree.items[child].all.bytes;
        count += hidden > 0 ? 1 : 0;
        bytes += hidden;
    }
    bool has_siblings = shown_below(layout, index) > 0;
    uint64_t min_bytes = layout->tree.items[0].all.bytes / SMALL_DIVISOR;
    if (bytes > 0 && (index == 0 || (has_siblings && bytes >= min_bytes))) {
        append_margin(layout, bytes, row->indent + STEP_COLUMNS, out);
        buffer_printf(out, "in ");
        words_append_count(count, "smaller owner", "smaller owners", out);
        buffer_printf(out, "\n");
    }
}

static void append_rows(const struct layout *layout, struct buffer *out)
{
    const owner_tree *tree = &layout->tree;
    buffer_printf(out, "%*s%*s  Owner\n", SIZE_COLUMNS, "Bytes", SHARE_COLUMNS, "Share");
    for (size_t i = 1; i < tree->count; i++) {
        if (layout->rows[i].is_shown && !layout->rows[i].is_passed) {
            append_owner(layout, i, out);
        }
        for (size_t at = i; at > 0 && tree->items[at].end == i + 1; at = tree->items[at].parent) {
            append_smaller(layout, at, out);
        }
    }
    append_smaller(layout, 0, out);
}

/* Whoever asks for one owner wants to go on from it. */
static void append_details(const json_t *owner, struct buffer *out)
{
    struct table table = {.alignment = "rrl", .indent = "  "};
    size_t i = 0;
    const json_t *type = NULL;
    json_array_foreach (json_object_get(owner, "types"), i, type) {
        table_row(&table, "%s\t%s\t%s", label_bytes(type, "bytes").text,
                  label_count(type, "blocks").text, json_get_text(type, "name"));
    }
    buffer_printf(out, "%s", i > 0 ? "\nIts largest kinds of block, in bytes and blocks:\n" : "");
    table_flush(&table, out);
    const char *example = json_get_text(owner, "example");
    if (example[0] != '\0') {
        buffer_printf(out, "--path %s shows the pointers that lead to one of its blocks\n",
                      example);
    }
}

void owners_render(const json_t *result, const json_t *values, struct buffer *out)
{
    struct layout layout = {.whole_bytes = json_get_figure(result, "bytes")};
    struct error err;
    if (!owner_tree_read(&layout.tree, result, &err)) {
        buffer_printf(out, "No owners: %s\n", err.message);
    } else if (layout.tree.count == 1) {
        buffer_printf(out, "No block has an owner\n");
    } else {
        layout.rows = memory_alloc(layout.tree.count * sizeof *layout.rows);
        if (layout.rows != NULL) {
            find_chains(&layout);
        }
        if (layout.rows != NULL && choose_rows(&layout, values)) {
            append_rows(&layout, out);
        } else {
            out->failed = true;
        }
        if (json_object_get(result, "under") != NULL && layout.tree.items[0].children == 1) {
            append_details(layout.tree.items[1].json, out);
        }
    }
    memory_free(layout.rows);
    ARRAY_FREE(&layout.tree);
}

static uint64_t size_of_change(const json_t *entry)
{
    json_int_t change = json_integer_value(json_object_get(entry, "bytes_delta"));
    return change < 0 ? -(uint64_t)change : (uint64_t)change;
}

static bool append_count_change(const json_t *entry, const char *key, const char *one,
                                const char *many, struct buffer *out)
{
    json_int_t change = json_integer_value(json_object_get(entry, key));
    if (change != 0) {
        buffer_printf(out, "; %s %s", label_count_change(entry, key).text,
                      change == 1 || change == -1 ? one : many);
    }
    return change != 0;
}

static void append_change(const json_t *entry, struct buffer *out)
{
    buffer_printf(out, "%*s %*s  %s\n%*s", SIZE_COLUMNS + 1,
                  label_bytes_change(entry, "bytes_delta").text, SIZE_COLUMNS,
                  label_bytes(entry, "bytes").text, words_title(entry), 2 * SIZE_COLUMNS + 4, "");
    words_append_contents(entry, out);
    if (!append_count_change(entry, "entries_delta", "entry", "entries", out)) {
        append_count_change(entry, "blocks_delta", "block", "blocks", out);
    }
    buffer_printf(out, "\n");
    if (json_integer_value(json_object_get(entry, "bytes_delta")) > 0) {
        origin_render_largest(entry, 2 * SIZE_COLUMNS + 4, out);
    }
}

void owners_render_growth(const json_t *result, const json_t *values, struct buffer *out)
{
    const json_t *changes = json_object_get(result, "owner_growth");
    size_t count = json_array_size(changes);
    uint64_t *sizes = memory_alloc((count + 1) * sizeof *sizes);
    if (sizes == NULL) {
        out->failed = true;
        return;
    }
    uint64_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        sizes[i] = size_of_change(json_array_get(changes, i));
        largest = max_u64(largest, sizes[i]);
    }
    uint64_t top = json_get_figure(values, "top");
    struct owner_quota quota =
        owner_quota_for(sizes, count, top != FIGURE_UNKNOWN ? top : USUAL_CHANGES);
    uint64_t min_bytes = top != FIGURE_UNKNOWN ? 0 : largest / SMALL_DIVISOR;
    memory_free(sizes);
    if (count == 0) {
        buffer_printf(out, "No owner has grown or shrunk\n");
        return;
    }
    buffer_printf(out, "%*s %*s  Owner\n", SIZE_COLUMNS + 1, "Growth", SIZE_COLUMNS, "Now");
    size_t hidden = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = size_of_change(json_array_get(changes, i));
        if (bytes >= min_bytes && owner_quota_admits(&quota, bytes)) {
            append_change(json_array_get(changes, i), out);
        } else {
            hidden++;
        }
    }
    table_append_rest(hidden, out);
}

void owners_render_written(const json_t *result, const char *key, struct buffer *out)
{
    const char *file = json_get_text(result, key);
    buffer_printf(out, "Wrote the owners to %s (%s)\n",
                  strcmp(file, "-") == 0 ? "standard output" : file,
                  label_bytes(result, "file_bytes").text);
}
