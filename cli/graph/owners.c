#include "cli/graph/owners.h"

#include <string.h>

#include "cli/graph/path_tree.h"
#include "cli/graph/sites.h"
#include "common/text.h"

enum {
    LISTED_TYPES = 3,
    /* Owners beyond the largest so many count as their parents' own bytes. An owner without a
     * parent is always listed, unless it is a runtime's variable. */
    MAX_LISTED = 5000,
    /* Fewer blocks of one size in a row may be chance. */
    MIN_NODES = 4,
    /* A doubly linked list that is entered in its middle has a fork too. */
    NODES_PER_FORK = 16
};

struct total {
    uint64_t bytes;
    uint64_t blocks;
    uint64_t shared_bytes;
    uint64_t own_bytes;
    uint32_t example_from; /* the owner below it that has the most bytes of its own */
    uint32_t elements;     /* its child "[]", or 0 */
};

struct listing {
    struct graph *graph;
    struct path_tree tree;
    struct total *totals;
    json_t **entries; /* NULL for an owner that is not listed */
};

static void add_up(struct listing *listing)
{
    struct owner *owners = listing->tree.owners.items;
    struct total *totals = listing->totals;
    for (uint32_t i = 0; i < listing->tree.owners.count; i++) {
        const struct owner *owner = &owners[i];
        totals[i] = (struct total){owner->bytes, owner->blocks, owner->shared_bytes, 0, i, 0};
    }
    for (uint32_t i = (uint32_t)listing->tree.owners.count; i-- > 0;) {
        totals[i].own_bytes = totals[i].bytes;
        if (owners[i].parent == NO_NODE) {
            continue;
        }
        struct total *above = &totals[owners[i].parent];
        above->bytes += totals[i].bytes;
        above->blocks += totals[i].blocks;
        above->shared_bytes += totals[i].shared_bytes;
        if (owners[totals[i].example_from].bytes > owners[above->example_from].bytes) {
            above->example_from = totals[i].example_from;
        }
        if (path_tree_is_elements(&listing->tree, i)) {
            above->elements = i;
        }
    }
}

static const char *type_of(const struct listing *listing, const struct owner *owner)
{
    const struct graph *graph = listing->graph;
    const struct type *type = owner->type;
    if (owner->objects > 0) {
        return owner->class_name != NO_NODE ? graph->names.items[owner->class_name] : NULL;
    }
    if (type != NULL && type->kind != TYPE_POINTER) {
        return type->name;
    }
    const struct shape *shape = owner->blocks > 0 ? graph_shape(graph, owner->example) : NULL;
    bool is_named = shape != NULL && (graph->forms.items[shape->form].is_named ||
                                      graph->types.items[shape->type].name[0] != '\0');
    /* Each of many pointers to a base class may lead to another class. */
    bool has_static_type = type != NULL && type->target != NULL;
    if (is_named &&
        (owner->blocks == 1 || (has_static_type && graph_form(graph, owner->example)->is_array))) {
        return graph->names.items[shape->name];
    }
    if (!has_static_type) {
        return NULL;
    }
    return type->target->kind == TYPE_SCALAR ? type->name : type->target->name;
}

static bool has_chains(const struct owner *owner)
{
    return !owner->is_mixed && owner->links > 0 && owner->blocks - owner->tables >= MIN_NODES;
}

/* Returns the shape that the debug information or a header gives, or NULL. */
static const char *known_shape(const struct listing *listing, const struct owner *owner)
{
    const struct type *type = graph_form(listing->graph, owner->example)->type;
    if (owner->shape != NULL || type == NULL || type->shape == NULL) {
        return owner->shape;
    }
    return strcmp(type->name, "hash bucket") == 0 ? "hash table" : type->shape;
}

static void put_nodes(const struct owner *owner, const char *shape, json_t *entry)
{
    json_put_text(entry, "shape", shape);
    json_put_figure(entry, "entries", owner->blocks - owner->tables);
    json_put_figure(entry, "node_bytes",
                    owner->node_bytes != 0 ? owner->node_bytes : FIGURE_UNKNOWN);
}

static void put_shape(const struct listing *listing, uint32_t number, json_t *entry)
{
    const struct owner *owners = listing->tree.owners.items;
    const struct owner *owner = &owners[number];
    uint32_t elements = listing->totals[number].elements;
    bool is_bucket = owner->parent != NO_NODE && listing->totals[owner->parent].elements == number;
    if (owner->blocks == 0 || owner->is_mixed ||
        (owner->kind == ANCHOR_MAPPING && owner->parent == NO_NODE)) {
        return;
    }
    if (owner->objects > 0) {
        uint32_t type = graph_shape(listing->graph, owner->example)->type;
        uint64_t entries = listing->graph->types.items[type].entries;
        json_put_figure(entry, "entries",
                        owner->objects == 1 && entries != 0 ? entries : FIGURE_UNKNOWN);
        return;
    }
    const char *shape = known_shape(listing, owner);
    /* Behind a "void *" there may be values of many kinds, and a table among them. */
    bool is_table = owner->pointer_tables > owner->blocks / 2;
    if (owner->entries != 0 || (shape != NULL && shape[0] == '\0')) {
        json_put_figure(entry, "entries", owner->entries != 0 ? owner->entries : FIGURE_UNKNOWN);
    } else if (shape != NULL && strstr(shape, "vector") == NULL && strstr(shape, "deque") == NULL) {
        put_nodes(owner, shape, entry);
    } else if (shape != NULL) {
        json_put_text(entry, "shape", shape);
    } else if (is_table && elements != 0 && has_chains(&owners[elements])) {
        put_nodes(&owners[elements], "hash table", entry);
    } else if (is_table) {
        json_put_text(entry, "shape", "table");
        json_put_figure(entry, "entries", owner->pointers);
    } else if (has_chains(owner) && !is_bucket && owner->links > owner->blocks / 2) {
        bool is_tree = owner->forks > owner->blocks - owner->links + owner->blocks / NODES_PER_FORK;
        put_nodes(owner, is_tree ? "tree" : "linked list", entry);
    } else if (owner->text_bytes > owner->bytes - owner->bytes / 10 && owner->type == NULL) {
        json_put_text(entry, "shape", "text");
    }
}

static void put_path(const struct listing *listing, const struct owner *owner, json_t *entry)
{
    static const char *const kinds[] = {
        [ANCHOR_GLOBAL] = "global", [ANCHOR_MAPPING] = "mapping", [ANCHOR_THREAD] = "thread"};
    static const char *const arounds[][2] = {[ANCHOR_GLOBAL] = {"", ""},
                                             [ANCHOR_MAPPING] = {"(pointers in ", ")"},
                                             [ANCHOR_THREAD] = {"thread \"", "\""}};
    const char *raw = listing->graph->names.items[owner->name];
    struct buffer name = {0};
    struct buffer path = {0};
    text_append_printable(&name, raw, strlen(raw));
    if (owner->parent != NO_NODE) {
        buffer_printf(&path, "%s%s%s", json_get_text(listing->entries[owner->parent], "path"),
                      owner->joint, buffer_text(&name));
    } else {
        const char *const *around = arounds[owner->kind];
        buffer_printf(&path, "%s%s%s", around[0], buffer_text(&name), around[1]);
    }
    json_put_text(entry, "name", buffer_text(&name));
    json_put_text(entry, "path", buffer_text(&path));
    if (owner->parent == NO_NODE) {
        json_put_text(entry, "kind", kinds[owner->kind]);
    }
    buffer_free(&name);
    buffer_free(&path);
}

static void describe(const struct listing *listing, uint32_t number, json_t *entry)
{
    const struct owner *owners = listing->tree.owners.items;
    const struct owner *owner = &owners[number];
    const struct total *total = &listing->totals[number];
    put_path(listing, owner, entry);
    const char *type = type_of(listing, owner);
    if (type != NULL) {
        json_put_text(entry, "type", type);
    }
    put_shape(listing, number, entry);
    const struct owner *above = owner->parent != NO_NODE ? &owners[owner->parent] : NULL;
    if (above != NULL && (above->is_repeated || listing->totals[owner->parent].elements == number ||
                          json_get_flag(listing->entries[owner->parent], "repeated"))) {
        json_put_flag(entry, "repeated", true);
    }
    json_put_figure(entry, "bytes", total->bytes);
    json_put_figure(entry, "blocks", total->blocks);
    json_put_figure(entry, "own_bytes", total->own_bytes);
    json_put_figure(entry, "shared_bytes", total->shared_bytes);
    uint32_t example = owner->blocks > 0 ? owner->example : owners[total->example_from].example;
    json_put_address(entry, "example", addresses_get(&listing->graph->addresses, example));
    json_put_array(entry, "types");
}

static bool rank_owners(const struct listing *listing, struct sums *ranking)
{
    bool ok = true;
    ranking->list.count = 0;
    for (uint32_t i = 0; ok && i < listing->tree.owners.count; i++) {
        ok = listing->totals[i].blocks == 0 ||
             ARRAY_PUSH(&ranking->list, (struct sum){0, i, listing->totals[i].bytes, 0});
    }
    sums_sort(ranking);
    return ok;
}

/* A large Python program has some 100,000 variables. Returns whether any was too small. */
static bool gather_small_variables(struct listing *listing, const struct sums *ranking)
{
    bool has_any = false;
    for (size_t i = MAX_LISTED; i < ranking->list.count; i++) {
        struct owner *owner = &listing->tree.owners.items[ranking->list.items[i].item];
        if (owner->is_of_runtime) {
            owner->parent = OWNER_OF_SMALL;
            has_any = true;
        }
    }
    return has_any;
}

/* A parent is at least as large as its child and has a lower number, so it comes first. */
static bool list_owners(struct listing *listing, json_t *result)
{
    const struct owner *owners = listing->tree.owners.items;
    struct sums ranking = {0};
    bool ok = rank_owners(listing, &ranking);
    if (ok && gather_small_variables(listing, &ranking)) {
        add_up(listing);
        ok = rank_owners(listing, &ranking);
    }
    for (size_t i = 0; i < min_u64(ranking.list.count, MAX_LISTED); i++) {
        uint32_t parent = owners[ranking.list.items[i].item].parent;
        if (parent != NO_NODE) {
            listing->totals[parent].own_bytes -= ranking.list.items[i].bytes;
        }
    }
    json_put_array(result, "owners");
    for (size_t i = 0; ok && i < ranking.list.count; i++) {
        uint32_t number = ranking.list.items[i].item;
        uint32_t parent = owners[number].parent;
        if (parent != NO_NODE && i >= MAX_LISTED) {
            continue;
        }
        json_t *above = parent != NO_NODE ? listing->entries[parent] : result;
        listing->entries[number] = json_push_object_to(above, "owners");
        ok = listing->entries[number] != NULL;
        describe(listing, number, listing->entries[number]);
    }
    sums_free(&ranking);
    return ok;
}

/* Sums the blocks by shape, for each listed owner with all that is below it. */
static bool sum_shapes(const struct listing *listing, struct sums *sums)
{
    const struct graph *graph = listing->graph;
    const struct owner *owners = listing->tree.owners.items;
    struct sums own = {0};
    bool ok = true;
    for (uint32_t block = 0; ok && block < graph_blocks(graph); block++) {
        uint32_t owner = graph->tops[block];
        while (owner != NO_NODE && listing->entries[owner] == NULL) {
            owner = owners[owner].parent;
        }
        ok = owner == NO_NODE || sums_add(&own, owner, packed_get(&graph->shape_of, block), 1,
                                          graph_shape(graph, block)->size);
    }
    for (size_t i = 0; ok && i < own.list.count; i++) {
        const struct sum *sum = &own.list.items[i];
        for (uint32_t at = sum->owner; ok && at != NO_NODE; at = owners[at].parent) {
            ok = sums_add(sums, at, sum->item, sum->blocks, graph->shapes.items[sum->item].size);
        }
    }
    sums_free(&own);
    return ok;
}

static bool list_missing(const struct listing *listing, json_t *result)
{
    const struct anchors *anchors = &listing->graph->anchors;
    struct sums modules = {0};
    bool ok = true;
    for (uint32_t i = 0; ok && i < listing->tree.owners.count; i++) {
        const struct owner *owner = &listing->tree.owners.items[i];
        ok = owner->module == NO_NODE || listing->totals[i].bytes == 0 ||
             sums_add(&modules, 0, owner->module, 1, listing->totals[i].bytes);
    }
    sums_sort(&modules);
    json_t *list = json_put_array(result, "missing_debug_info");
    for (size_t i = 0; i < modules.list.count; i++) {
        const struct unnamed_module *module = &anchors->unnamed.items[modules.list.items[i].item];
        json_t *entry = json_push_object(list);
        json_put_text(entry, "module", module->path);
        if (module->build_id[0] != '\0') {
            json_put_text(entry, "build_id", module->build_id);
        }
        json_put_figure(entry, "bytes", modules.list.items[i].bytes);
    }
    sums_free(&modules);
    return ok;
}

bool owners_put(struct graph *graph, json_t *result, struct error *err)
{
    struct listing listing = {.graph = graph, .tree = {.graph = graph}};
    struct sums by_shape = {0};
    bool ok = charging_run(&listing.tree);
    listing.totals = memory_alloc(listing.tree.owners.count * sizeof *listing.totals);
    listing.entries = (json_t **)memory_alloc(listing.tree.owners.count * sizeof(json_t *));
    ok = ok && listing.totals != NULL && listing.entries != NULL;
    if (ok) {
        add_up(&listing);
    }
    ok = ok && list_owners(&listing, result) && sum_shapes(&listing, &by_shape) &&
         sites_put_with_types(graph, listing.entries, &by_shape, LISTED_TYPES, result) &&
         list_missing(&listing, result);
    sums_free(&by_shape);
    memory_free(listing.totals);
    memory_free((void *)listing.entries);
    path_tree_free(&listing.tree);
    memory_free(graph->tops);
    graph->tops = NULL;
    return ok || error_no_memory(err);
}
