#include "cli/owners/words.h"

#include <string.h>

#include "cli/render/table.h"
#include "common/text.h"

enum {
    /* Below these shares of an owner, a type and what others reach are not worth a mention. */
    TYPE_DIVISOR = 3,
    SHARING_DIVISOR = 10,
    NEARLY_ALL_DIVISOR = 100,
    MAX_NAME_BYTES = 200
};

bool words_is_mapping(const json_t *owner)
{
    return strcmp(json_get_text(owner, "kind"), "mapping") == 0;
}

const char *words_title(const json_t *owner)
{
    return words_is_mapping(owner) ? "(no named owner)" : json_get_text(owner, "path");
}

const char *words_mostly(const json_t *kinds, const char *key, uint64_t bytes)
{
    const json_t *largest = json_array_get(kinds, 0);
    uint64_t part = json_get_figure(largest, key);
    return part != FIGURE_UNKNOWN && part > bytes / 2 ? json_get_text(largest, "name") : NULL;
}

bool words_exceeds(uint64_t bytes, uint64_t limit)
{
    return bytes != FIGURE_UNKNOWN && bytes > limit &&
           strcmp(units_bytes(bytes).text, units_bytes(limit).text) != 0;
}

void words_append_count(uint64_t count, const char *one, const char *many, struct buffer *out)
{
    buffer_printf(out, "%s %s", units_count(count).text, count == 1 ? one : many);
}

/* A template's name can fill a screen. */
static void append_name(const char *name, struct buffer *out)
{
    size_t size = strnlen(name, MAX_NAME_BYTES);
    while (size > 0 && (name[size] & 0xc0) == 0x80) {
        size--;
    }
    buffer_printf(out, "%.*s%s", (int)size, name, name[size] != '\0' ? "..." : "");
}

static void append_entries(const json_t *owner, bool as_nodes, struct buffer *out)
{
    uint64_t entries = json_get_figure(owner, "entries");
    uint64_t node_bytes = json_get_figure(owner, "node_bytes");
    words_append_count(entries, as_nodes ? "node" : "entry", as_nodes ? "nodes" : "entries", out);
    if (as_nodes) {
        buffer_printf(out, " of %s bytes", units_count(node_bytes).text);
    }
    buffer_printf(out, "%s", json_get_flag(owner, "repeated") ? " in all" : "");
}

/* Returns whether the words have told the size of a list's or a tree's nodes. */
static bool append_form(const json_t *owner, struct buffer *out)
{
    const char *type = json_get_text(owner, "type");
    /* The name of a library's container says more than its shape. */
    const char *shape = strchr(type, '<') == NULL ? json_get_text(owner, "shape") : "";
    append_name(type, out);
    buffer_printf(out, "%s%.40s", type[0] != '\0' ? ", " : "", shape);
    if (json_get_figure(owner, "entries") == FIGURE_UNKNOWN) {
        if (shape[0] != '\0') {
            buffer_printf(out, strcmp(shape, "text") == 0 ? " in " : ", ");
        }
        words_append_count(json_get_figure(owner, "blocks"), "block", "blocks", out);
        return false;
    }
    bool as_nodes = shape[0] != '\0' && json_get_figure(owner, "node_bytes") != FIGURE_UNKNOWN;
    buffer_printf(out, "%s", shape[0] != '\0' ? " of " : "");
    append_entries(owner, as_nodes, out);
    return as_nodes;
}

static bool names_nodes(const json_t *owner, const char *name)
{
    struct buffer untyped = {0};
    buffer_printf(&untyped, "malloc(%llu)",
                  (unsigned long long)json_get_figure(owner, "node_bytes"));
    bool same = strcmp(name, buffer_text(&untyped)) == 0;
    buffer_free(&untyped);
    return same;
}

static void append_largest_type(const json_t *owner, bool told_nodes, struct buffer *out)
{
    uint64_t bytes = json_get_figure(owner, "bytes");
    const json_t *types = json_object_get(owner, "types");
    const char *name = json_get_text(json_array_get(types, 0), "name");
    uint64_t part = json_get_figure(json_array_get(types, 0), "bytes");
    if (part > bytes || part <= bytes / TYPE_DIVISOR) {
        return;
    }
    if (words_mostly(types, "bytes", bytes) == NULL) {
        buffer_printf(out, "; %s is ", label_share(part, bytes).text);
    } else if (strcmp(name, json_get_text(owner, "type")) == 0 ||
               (told_nodes && names_nodes(owner, name))) {
        return;
    } else if (part < bytes) {
        buffer_printf(out, "; mostly ");
    } else {
        buffer_printf(out, json_get_figure(owner, "blocks") == 1 ? "; " : "; all ");
    }
    append_name(name, out);
}

bool words_is_all_shared(const json_t *owner)
{
    uint64_t bytes = json_get_figure(owner, "bytes");
    uint64_t shared = json_get_figure(owner, "shared_bytes");
    return shared <= bytes && bytes - shared <= bytes / NEARLY_ALL_DIVISOR;
}

static void append_sharing(const json_t *owner, struct buffer *out)
{
    uint64_t bytes = json_get_figure(owner, "bytes");
    uint64_t shared = json_get_figure(owner, "shared_bytes");
    if (shared > bytes || shared <= bytes / SHARING_DIVISOR) {
        return;
    }
    if (words_is_all_shared(owner)) {
        buffer_printf(out, "; other roots reach %sall of it too", shared < bytes ? "nearly " : "");
    } else {
        buffer_printf(out, "; other roots reach %s of it too", units_bytes(shared).text);
    }
}

void words_append_contents(const json_t *owner, struct buffer *out)
{
    if (json_get_flag(owner, "gone")) {
        const char *type = json_get_text(owner, "type");
        append_name(type, out);
        buffer_printf(out, "%sgone", type[0] != '\0' ? ", " : "");
        return;
    }
    bool told_nodes = append_form(owner, out);
    if (words_is_mapping(owner)) {
        buffer_printf(out, " that only pointers in %.100s lead to", json_get_text(owner, "name"));
    }
    if (json_get_flag(owner, "rest")) {
        buffer_printf(out, ", not counting the parts that are listed by themselves");
    }
    append_largest_type(owner, told_nodes, out);
}

void words_append_about(const json_t *owner, struct buffer *out)
{
    words_append_contents(owner, out);
    append_sharing(owner, out);
}
