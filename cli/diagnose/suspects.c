/* As in Eclipse MAT's leak suspects, the search goes down from each large root for as long as a few
 * parts have most of the bytes. It ends at a container of many elements, and at an owner whose
 * bytes are spread over many parts, since there no part would tell the reader more. */
#include "cli/diagnose/suspects.h"

#include <string.h>

#include "cli/owners/tree.h"
#include "cli/owners/words.h"

enum {
    FEW_PARTS = 4
};

struct search {
    owner_tree tree;
    uint64_t notable_bytes;
    bool *is_reached;
    json_t *suspects;
};

/* An owner that is only just notable must not hide the one member that has most of it. */
static bool stands_out(const struct search *search, size_t child)
{
    const struct owner *part = &search->tree.items[child];
    uint64_t whole = search->tree.items[part->parent].all.bytes;
    return !json_get_flag(part->json, "repeated") &&
           (part->all.bytes >= search->notable_bytes ||
            (part->all.bytes > whole / 2 && part->all.bytes > search->notable_bytes / 2));
}

static bool divides(const struct search *search, size_t index)
{
    const struct owner *owner = &search->tree.items[index];
    size_t parts = 0;
    uint64_t bytes = 0;
    FOR_EACH_CHILD (&search->tree, index, child) {
        parts += stands_out(search, child) ? 1 : 0;
        bytes += stands_out(search, child) ? search->tree.items[child].all.bytes : 0;
    }
    /* A thread's name says next to nothing, so any of its variables is better. */
    if (strcmp(json_get_text(owner->json, "kind"), "thread") == 0) {
        return parts > 0;
    }
    return !words_is_mapping(owner->json) && parts <= FEW_PARTS && bytes > owner->all.bytes / 2;
}

static bool add_suspect(const struct search *search, size_t index, json_t *suspect)
{
    const json_t *root = search->tree.items[owner_tree_root(&search->tree, index)].json;
    json_object_del(suspect, "owners");
    json_put_text(suspect, "root", json_get_text(root, "name"));
    return json_array_append_new(search->suspects, suspect) == 0;
}

static bool examine(struct search *search, size_t index)
{
    const struct owner *owner = &search->tree.items[index];
    if (!divides(search, index)) {
        return add_suspect(search, index, json_copy(owner->json));
    }
    struct amount rest = owner->all;
    FOR_EACH_CHILD (&search->tree, index, child) {
        search->is_reached[child] = stands_out(search, child);
        if (search->is_reached[child]) {
            rest.bytes -= search->tree.items[child].all.bytes;
            rest.blocks -= search->tree.items[child].all.blocks;
        }
    }
    return rest.bytes < search->notable_bytes ||
           add_suspect(search, index, owner_copy_rest(owner->json, rest));
}

static bool examine_all(struct search *search)
{
    search->is_reached = memory_alloc(search->tree.count * sizeof *search->is_reached);
    bool ok = search->is_reached != NULL;
    for (size_t i = 1; ok && i < search->tree.count; i++) {
        const struct owner *owner = &search->tree.items[i];
        bool is_large_root = owner->depth == 1 && owner->all.bytes >= search->notable_bytes;
        ok = !(is_large_root || search->is_reached[i]) || examine(search, i);
    }
    memory_free(search->is_reached);
    return ok && json_sort_down(search->suspects, "bytes");
}

bool suspects_find(const json_t *result, uint64_t notable_bytes, json_t *suspects,
                   struct error *err)
{
    struct search search = {.notable_bytes = notable_bytes, .suspects = suspects};
    bool ok = owner_tree_read(&search.tree, result, err) &&
              (examine_all(&search) || error_no_memory(err));
    ARRAY_FREE(&search.tree);
    return ok;
}
