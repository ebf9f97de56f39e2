#include "cli/owners/tree.h"

#include "common/text.h"

/* No sum or difference of two figures up to this overflows. */
#define MAX_FIGURE (UINT64_C(1) << 61)

static bool read_figure(const json_t *json, const char *key, const char *delta_key, uint64_t *now,
                        uint64_t *before)
{
    *now = json_get_figure(json, key);
    *before = *now - (uint64_t)json_integer_value(json_object_get(json, delta_key));
    return *now <= MAX_FIGURE && *before <= MAX_FIGURE;
}

static bool take_from(struct amount *rest, struct amount part)
{
    bool fits = part.bytes <= rest->bytes && part.blocks <= rest->blocks;
    rest->bytes -= part.bytes;
    rest->blocks -= part.blocks;
    return fits;
}

static bool read_child(struct owner *parent, struct owner *child)
{
    if (!read_figure(child->json, "bytes", "bytes_delta", &child->all.bytes, &child->base.bytes) ||
        !read_figure(child->json, "blocks", "blocks_delta", &child->all.blocks,
                     &child->base.blocks)) {
        return false;
    }
    child->own = child->all;
    child->own_base = child->base;
    child->depth = parent->depth + 1;
    child->position = parent->children++;
    return take_from(&parent->own, child->all) && take_from(&parent->own_base, child->base);
}

bool owner_tree_read(owner_tree *tree, const json_t *result, struct error *err)
{
    const struct amount limit = {MAX_FIGURE, MAX_FIGURE};
    struct owner top = {
        .json = (json_t *)result, .all = limit, .own = limit, .base = limit, .own_base = limit};
    *tree = (owner_tree){0};
    if (!ARRAY_PUSH(tree, top)) {
        return error_no_memory(err);
    }
    for (size_t at = 0; tree->items[0].end == 0;) {
        struct owner *owner = &tree->items[at];
        struct owner child = {
            .json = json_array_get(json_object_get(owner->json, "owners"), owner->children),
            .parent = at};
        if (child.json == NULL) {
            owner->end = tree->count;
            at = owner->parent;
        } else if (!read_child(owner, &child)) {
            return error_set(err, ERROR_FAILED, "the tree of owners is malformed at '%.200s'",
                             json_get_text(child.json, "path"));
        } else if (ARRAY_PUSH(tree, child)) {
            at = tree->count - 1;
        } else {
            return error_no_memory(err);
        }
    }
    struct owner *sums = &tree->items[0];
    take_from(&sums->all, sums->own);
    take_from(&sums->base, sums->own_base);
    sums->own = sums->own_base = (struct amount){0};
    return true;
}

size_t owner_tree_root(const owner_tree *tree, size_t index)
{
    while (tree->items[index].parent != 0) {
        index = tree->items[index].parent;
    }
    return index;
}

bool owner_tree_enters_elements(const owner_tree *tree, size_t child)
{
    const json_t *json = tree->items[child].json;
    const json_t *parent = tree->items[tree->items[child].parent].json;
    /* Below the first such step every owner is repeated, and only the name shows the next one. */
    return json_get_flag(json, "repeated") && (!json_get_flag(parent, "repeated") ||
                                               text_starts_with(json_get_text(json, "name"), "[]"));
}

json_t *owner_copy_rest(const json_t *owner, struct amount rest)
{
    static const char *const kept[] = {"name", "path", "kind", "type"};
    json_t *copy = json_object();
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        json_object_set(copy, kept[i], json_object_get(owner, kept[i]));
    }
    json_put_figure(copy, "bytes", rest.bytes);
    json_put_figure(copy, "blocks", rest.blocks);
    json_put_flag(copy, "rest", true);
    return copy;
}

struct owner_quota owner_quota_for(uint64_t *sizes, size_t count, size_t wanted)
{
    if (count <= wanted) {
        return (struct owner_quota){0, SIZE_MAX};
    }
    array_sort(sizes, count, sizeof *sizes, array_compare_keys);
    struct owner_quota quota = {sizes[count - wanted - 1], 0};
    for (size_t i = count - wanted; i < count && sizes[i] == quota.min_bytes; i++) {
        quota.ties++;
    }
    return quota;
}

bool owner_quota_admits(struct owner_quota *quota, uint64_t bytes)
{
    if (bytes == quota->min_bytes && quota->ties > 0) {
        quota->ties--;
        return true;
    }
    return bytes > quota->min_bytes;
}
