#include "cli/graph/treemap.h"

#include "cli/graph/accounts.h"

enum {
    MAX_DEPTH = 8,
    /* A node smaller than this share of the heap is not listed on its own. */
    SMALLEST_SHARE = 20000,
    TOP = 0,
    LEAKS = 1,
    FIRST_ACCOUNT = 2,
};

/* A place comes after its parent. */
struct place {
    uint32_t parent;
    uint32_t name; /* NO_NODE unless it is a type's */
    uint32_t depth;
    uint64_t bytes;
    uint64_t blocks;
    json_t *node;
    json_t *rest;
};

struct folder {
    struct graph *graph;
    struct accounts accounts;
    ARRAY(struct place) places;
    struct id_map by_key;
};

static uint32_t find_place(struct folder *folder, uint32_t parent, uint32_t name)
{
    const struct place *places = folder->places.items;
    for (uint32_t above = parent; above != TOP; above = places[above].parent) {
        if (places[above].name == name) {
            return above;
        }
    }
    parent = places[parent].depth < MAX_DEPTH ? parent : places[parent].parent;
    struct place fresh = {.parent = parent, .name = name, .depth = places[parent].depth + 1};
    uint64_t *position = id_map_slot(&folder->by_key, parent * (UINT64_C(1) << 32) + name);
    if (position == NULL || (*position == 0 && !ARRAY_PUSH(&folder->places, fresh))) {
        return NO_NODE;
    }
    *position = *position != 0 ? *position : folder->places.count - 1;
    return (uint32_t)*position;
}

static uint32_t add_block(struct folder *folder, uint32_t parent, uint32_t block)
{
    const struct shape *shape = graph_shape(folder->graph, block);
    uint32_t place = find_place(folder, parent, shape->name);
    if (place != NO_NODE) {
        folder->places.items[place].bytes += shape->size;
        folder->places.items[place].blocks++;
    }
    return place;
}

static bool fold(struct folder *folder)
{
    const struct graph *graph = folder->graph;
    const struct dominators *tree = &graph->dominators;
    bool ok = true;
    for (size_t i = 0; ok && i < FIRST_ACCOUNT + folder->accounts.list.count; i++) {
        ok = ARRAY_PUSH(&folder->places, (struct place){.name = NO_NODE});
    }
    /* The place of each node, by its number in the tree. */
    uint32_t *of = memory_alloc(tree->count * sizeof *of);
    ok = ok && of != NULL;
    for (uint32_t at = 1; ok && at < tree->count; at++) {
        of[at] = tree->dominator[at] == 0
                     ? FIRST_ACCOUNT + accounts_of(&folder->accounts, graph, tree->node[at])
                     : of[tree->dominator[at]];
        if (tree->node[at] < graph_blocks(graph)) {
            of[at] = add_block(folder, of[at], tree->node[at]);
            ok = of[at] != NO_NODE;
        }
    }
    memory_free(of);
    for (uint32_t block = 0; ok && block < graph_blocks(graph); block++) {
        ok = graph->reach.items[block] == REACH_LIVE || add_block(folder, LEAKS, block) != NO_NODE;
    }
    for (size_t i = folder->places.count; ok && i-- > 1;) {
        const struct place *place = &folder->places.items[i];
        folder->places.items[place->parent].bytes += place->bytes;
        folder->places.items[place->parent].blocks += place->blocks;
    }
    return ok;
}

static json_t *add_child(json_t *parent)
{
    json_t *child = json_push_object_to(parent, "children");
    json_put_figure(child, "bytes", 0);
    json_put_figure(child, "blocks", 0);
    return child;
}

static bool count_in(json_t *node, const struct place *place)
{
    json_put_figure(node, "bytes", json_get_figure(node, "bytes") + place->bytes);
    json_put_figure(node, "blocks", json_get_figure(node, "blocks") + place->blocks);
    return node != NULL;
}

static bool list_place(struct folder *folder, size_t number)
{
    struct place *place = &folder->places.items[number];
    struct place *parent = &folder->places.items[place->parent];
    if (parent->node == NULL || place->blocks == 0) {
        return true;
    }
    if (place->bytes < folder->places.items[TOP].bytes / SMALLEST_SHARE) {
        parent->rest = parent->rest != NULL ? parent->rest : add_child(parent->node);
        json_put_text(parent->rest, "name", "smaller ones");
        json_put_flag(parent->rest, "is_rest", true);
        return count_in(parent->rest, place);
    }
    place->node = add_child(parent->node);
    if (number == LEAKS) {
        json_put_text(place->node, "name", "Leaked");
        json_put_text(place->node, "kind", "leaked");
    } else if (place->parent == TOP) {
        holder_describe(folder->graph, &folder->accounts.list.items[number - FIRST_ACCOUNT].holder,
                        place->node);
    } else {
        json_put_text(place->node, "name", folder->graph->names.items[place->name]);
    }
    return count_in(place->node, place);
}

bool treemap_put(struct graph *graph, json_t *data, struct error *err)
{
    struct folder folder = {.graph = graph};
    bool ok =
        accounts_settle(&folder.accounts, graph) && dominators_compute(graph) && fold(&folder);
    if (ok) {
        struct place *top = &folder.places.items[TOP];
        top->node = json_put_object(data, "tree");
        json_put_text(top->node, "name", "Heap");
        json_put_figure(top->node, "bytes", top->bytes);
        json_put_figure(top->node, "blocks", top->blocks);
        ok = top->node != NULL;
    }
    for (size_t i = 1; ok && i < folder.places.count; i++) {
        ok = list_place(&folder, i);
    }
    accounts_free(&folder.accounts);
    ARRAY_FREE(&folder.places);
    id_map_free(&folder.by_key);
    return ok || error_no_memory(err);
}
