/* Matches the owners of two trees level by level, by name, and then finds where the changes lie.
 *
 * An owner's turnover is the sum of its parts' changes without their signs. The search starts at
 * each root. If the children that each have a notable share of an owner's turnover have over half
 * of it together, they are listed by themselves, and the owner is listed with the rest. Otherwise
 * the owner is listed whole.
 */
#include "cli/owners/growth.h"

#include "cli/owners/cut.h"
#include "cli/owners/tree.h"

enum {
    /* A part is listed by itself from this share of its parent's changes. */
    NOTABLE_DIVISOR = 10
};

static bool put_change(json_t *owner, const char *key, uint64_t now, uint64_t before)
{
    return json_object_set_new(owner, key, json_integer((json_int_t)(now - before))) == 0;
}

static bool put_changes(json_t *owner, struct amount now, struct amount before)
{
    return put_change(owner, "bytes_delta", now.bytes, before.bytes) &&
           put_change(owner, "blocks_delta", now.blocks, before.blocks);
}

static json_t *add_gone(json_t *parent, const json_t *earlier)
{
    static const char *const kept[] = {"name", "path", "kind", "type", "shape", "repeated"};
    static const char *const emptied[] = {"bytes", "blocks", "own_bytes", "shared_bytes"};
    json_t *gone = json_push_object_to(parent, "owners");
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        json_object_set(gone, kept[i], json_object_get(earlier, kept[i]));
    }
    for (size_t i = 0; i < COUNT_OF(emptied); i++) {
        json_put_figure(gone, emptied[i], 0);
    }
    json_put_flag(gone, "gone", true);
    return gone;
}

/* Gives each child of the base's owner `index` its match among the children of that one's match. */
static bool match_children(const owner_tree *base, size_t index, json_t **matches)
{
    json_t *unmatched = json_object();
    bool ok = unmatched != NULL;
    size_t i = 0;
    json_t *match = NULL;
    json_array_foreach (json_object_get(matches[index], "owners"), i, match) {
        ok = ok && json_object_set_nocheck(unmatched, json_get_text(match, "name"), match) == 0;
    }
    FOR_EACH_CHILD (base, index, child) {
        const struct owner *earlier = &base->items[child];
        const char *name = json_get_text(earlier->json, "name");
        match = json_object_get(unmatched, name);
        json_object_del(unmatched, name);
        match = match != NULL ? match : add_gone(matches[index], earlier->json);
        matches[child] = match;
        struct amount now = {json_get_figure(match, "bytes"), json_get_figure(match, "blocks")};
        uint64_t entries = json_get_figure(match, "entries");
        uint64_t earlier_entries = json_get_figure(earlier->json, "entries");
        ok = ok && put_changes(match, now, earlier->all) &&
             (entries == FIGURE_UNKNOWN || earlier_entries == FIGURE_UNKNOWN ||
              put_change(match, "entries_delta", entries, earlier_entries));
    }
    json_decref(unmatched);
    return ok;
}

static bool compare(const owner_tree *now, const owner_tree *base)
{
    json_t **matches = (json_t **)memory_alloc(base->count * sizeof(json_t *));
    if (matches == NULL) {
        return false;
    }
    bool ok = true;
    for (size_t i = 1; ok && i < now->count; i++) {
        ok = put_changes(now->items[i].json, now->items[i].all, (struct amount){0});
    }
    matches[0] = now->items[0].json;
    for (size_t i = 0; ok && i < base->count; i++) {
        ok = base->items[i].children == 0 || match_children(base, i, matches);
    }
    memory_free((void *)matches);
    return ok;
}

bool growth_compare_owners(json_t *result, const json_t *base, struct error *err)
{
    owner_tree now = {0};
    owner_tree before = {0};
    bool ok = owner_tree_read(&now, result, err) && owner_tree_read(&before, base, err) &&
              (compare(&now, &before) || error_no_memory(err));
    ARRAY_FREE(&now);
    ARRAY_FREE(&before);
    return ok;
}

struct listing {
    owner_tree tree;
    size_t last_level;
    /* By owner: its parts' changes without their signs, since one may grow as another shrinks. */
    uint64_t *turnover;
    bool *is_listed;
    json_t *list;
};

static uint64_t distance(uint64_t left, uint64_t right)
{
    return max_u64(left, right) - min_u64(left, right);
}

/* Elements are looked into only if their number is known to be the same. Otherwise it is the
 * container that has grown. */
static bool may_enter(const struct listing *listing, size_t child)
{
    const struct owner *owner = &listing->tree.items[child];
    const struct owner *parent = &listing->tree.items[owner->parent];
    const json_t *entries = json_object_get(parent->json, "entries_delta");
    return owner->depth <= listing->last_level &&
           (!owner_tree_enters_elements(&listing->tree, child) ||
            (entries != NULL && json_integer_value(entries) == 0));
}

static void sum_turnover(struct listing *listing)
{
    const owner_tree *tree = &listing->tree;
    for (size_t i = tree->count; i-- > 1;) {
        uint64_t rest = tree->items[i].all.bytes;
        uint64_t base_rest = tree->items[i].base.bytes;
        FOR_EACH_CHILD (tree, i, child) {
            if (may_enter(listing, child)) {
                listing->turnover[i] += listing->turnover[child];
                rest -= tree->items[child].all.bytes;
                base_rest -= tree->items[child].base.bytes;
            }
        }
        listing->turnover[i] += distance(rest, base_rest);
    }
}

static bool is_notable(const struct listing *listing, size_t child)
{
    uint64_t whole = listing->turnover[listing->tree.items[child].parent];
    return may_enter(listing, child) && listing->turnover[child] > whole / NOTABLE_DIVISOR;
}

static bool list_owner(struct listing *listing, size_t index)
{
    const owner_tree *tree = &listing->tree;
    uint64_t covered = 0;
    FOR_EACH_CHILD (tree, index, child) {
        covered += is_notable(listing, child) ? listing->turnover[child] : 0;
    }
    bool divides = covered > listing->turnover[index] / 2;
    struct amount now = tree->items[index].all;
    struct amount before = tree->items[index].base;
    FOR_EACH_CHILD (tree, index, child) {
        const struct owner *part = &tree->items[child];
        listing->is_listed[child] = divides && is_notable(listing, child);
        if (listing->is_listed[child]) {
            now = (struct amount){now.bytes - part->all.bytes, now.blocks - part->all.blocks};
            before =
                (struct amount){before.bytes - part->base.bytes, before.blocks - part->base.blocks};
        }
    }
    if (now.bytes == before.bytes) {
        return true;
    }
    json_t *entry = divides ? owner_copy_rest(tree->items[index].json, now)
                            : json_copy(tree->items[index].json);
    json_object_del(entry, "owners");
    json_object_del(entry, "own_bytes");
    return json_array_append_new(listing->list, entry) == 0 && put_changes(entry, now, before);
}

static bool list_changes(struct listing *listing, json_t *result)
{
    const owner_tree *tree = &listing->tree;
    listing->turnover = memory_alloc(tree->count * sizeof *listing->turnover);
    listing->is_listed = memory_alloc(tree->count * sizeof *listing->is_listed);
    listing->list = json_put_array(result, "owner_growth");
    if (listing->turnover == NULL || listing->is_listed == NULL || listing->list == NULL) {
        return false;
    }
    sum_turnover(listing);
    bool ok = true;
    for (size_t i = 1; ok && i < tree->count; i++) {
        ok = (tree->items[i].depth > 1 && !listing->is_listed[i]) || list_owner(listing, i);
    }
    return ok && json_sort_down(listing->list, "bytes_delta");
}

bool growth_list_owners(json_t *result, const json_t *values, struct error *err)
{
    struct listing listing = {.last_level = cut_last_level(result, values)};
    bool ok = owner_tree_read(&listing.tree, result, err) &&
              (list_changes(&listing, result) || error_no_memory(err));
    ARRAY_FREE(&listing.tree);
    memory_free(listing.turnover);
    memory_free(listing.is_listed);
    return ok;
}
