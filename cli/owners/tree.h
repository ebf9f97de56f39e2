/* A result's `owners`, as cli/graph/owners.h describes them, checked and laid out for loops. */
#pragma once

#include "common/array.h"
#include "protocol/json.h"

struct amount {
    uint64_t bytes;
    uint64_t blocks;
};

struct owner {
    json_t *json; /* the result's */
    size_t parent;
    size_t end; /* the index after its last descendant, which is that of its next sibling */
    size_t depth;
    size_t position; /* among its siblings */
    size_t children;
    struct amount all;
    struct amount own; /* what is in none of its children */
    /* The same in an earlier dump. Where there is none, they equal those above. */
    struct amount base;
    struct amount own_base;
};

/* An owner comes before its descendants, and those before its next sibling. The first item stands
 * for the result itself, and has the sums of the owners at the top. */
typedef ARRAY(struct owner) owner_tree;

#define FOR_EACH_CHILD(tree, parent, child)                                                        \
    for (size_t child = (parent) + 1; (child) < (tree)->items[parent].end;                         \
         (child) = (tree)->items[child].end)

/* Fails if the figures do not add up. Call ARRAY_FREE() whatever the result. */
bool owner_tree_read(owner_tree *tree, const json_t *result, struct error *err);
/* The index of the owner at the top that this one belongs to. */
size_t owner_tree_root(const owner_tree *tree, size_t index);
/* Whether the step from this owner to that child leads from one container to its many elements. */
bool owner_tree_enters_elements(const owner_tree *tree, size_t child);

/* A new owner that stands for a part of this one, and has `rest`. NULL when out of memory. */
json_t *owner_copy_rest(const json_t *owner, struct amount rest);

static inline int64_t owner_growth(const struct owner *owner)
{
    return (int64_t)owner->all.bytes - (int64_t)owner->base.bytes;
}

/* Selects the largest few of a list of sizes, in a second pass over that list. */
struct owner_quota {
    uint64_t min_bytes;
    size_t ties; /* how many of just that size may still pass */
};

/* Sorts `sizes`. */
struct owner_quota owner_quota_for(uint64_t *sizes, size_t count, size_t wanted);
bool owner_quota_admits(struct owner_quota *quota, uint64_t bytes);
