#include "cli/graph/anchors.h"

#include <string.h>

#include "cli/graph/headers.h"
#include "cli/symbols/unnamed.h"
#include "common/text.h"

struct finder {
    struct graph *graph;
    struct anchors *anchors;
    const struct heap_catalog *catalog;
    const uint32_t *targets;
    uint32_t *unnamed_of; /* by module: what struct anchor has, plus two; 0 until it is asked */
    /* Of the thread at hand: */
    uint32_t thread_name;
    ARRAY(struct edge) stack; /* by address, which stands in place of the offset */
    bool failed;
};

void anchors_free(struct anchors *anchors)
{
    ARRAY_FREE(&anchors->list);
    ARRAY_FREE(&anchors->edges);
    ARRAY_FREE(&anchors->unnamed);
    id_map_free(&anchors->objects);
}

static uint32_t name_of(struct finder *finder, const char *text, size_t length)
{
    struct buffer printable = {0};
    text_append_printable(&printable, text, length);
    uint32_t name = graph_name(finder->graph, buffer_text(&printable));
    finder->failed |= printable.failed || name == NO_NODE;
    buffer_free(&printable);
    return name;
}

static const char *keep_text(struct finder *finder, const char *text)
{
    uint32_t name = name_of(finder, text, strlen(text));
    return name != NO_NODE ? finder->graph->names.items[name] : "";
}

/* Cuts off the parameters, but not the "(anonymous namespace)" that a name may start with. */
static uint32_t name_function(struct finder *finder, const char *function)
{
    static const char anonymous[] = "(anonymous namespace)::";
    function += text_starts_with(function, anonymous) ? strlen(anonymous) : 0;
    const char *end = function;
    for (int depth = 0; *end != '\0' && (depth > 0 || *end != '('); end++) {
        depth += (*end == '<') - (*end == '>');
    }
    struct buffer name = {0};
    buffer_printf(&name, "%.*s%s", (int)(end - function), function,
                  strstr(function, "+0x") == NULL ? "()" : "");
    uint32_t number = name_of(finder, buffer_text(&name), name.size);
    buffer_free(&name);
    return number;
}

static struct anchor begin_anchor(const struct finder *finder, enum anchor_kind kind, uint32_t top)
{
    return (struct anchor){.kind = kind,
                           .top = top,
                           .place = NO_NODE,
                           .variable = NO_NODE,
                           .module = NO_NODE,
                           .first = (uint32_t)finder->anchors->edges.count};
}

static void end_anchor(struct finder *finder, struct anchor anchor)
{
    anchor.end = (uint32_t)finder->anchors->edges.count;
    finder->failed |= anchor.top == NO_NODE ||
                      (anchor.first < anchor.end && !ARRAY_PUSH(&finder->anchors->list, anchor));
}

static void add_edge(struct finder *finder, struct edge edge)
{
    finder->failed |= !ARRAY_PUSH(&finder->anchors->edges, edge);
}

/* The offset counts from `base`, which is FIGURE_UNKNOWN if it means nothing. */
static struct edge edge_of(const struct finder *finder, const struct heap_root *root, size_t number,
                           uint64_t base)
{
    const struct heap_pointer *pointer =
        &finder->catalog->pointers.items[root->first_pointer + number];
    bool has_offset = base != FIGURE_UNKNOWN && pointer->offset != FIGURE_UNKNOWN;
    return (struct edge){has_offset ? root->start + pointer->offset - base : FIGURE_UNKNOWN,
                         (uint32_t)min_u64(pointer->inside, UINT32_MAX),
                         finder->targets[root->first_pointer + number]};
}

static void add_edges(struct finder *finder, const struct heap_root *root, uint64_t base)
{
    for (size_t i = 0; i < root->pointer_count; i++) {
        add_edge(finder, edge_of(finder, root, i, base));
    }
}

static struct form form_of(struct finder *finder, const struct variable *variable)
{
    members_pointer(finder->graph->debug_info, variable->type, 0);
    return (struct form){.type = variable->type, .is_named = true};
}

static uint32_t unnamed_of(struct finder *finder, const struct heap_module *module)
{
    if (module == NULL || debug_info_skips(module)) {
        return NO_NODE;
    }
    uint32_t *known = &finder->unnamed_of[module - finder->catalog->modules.items];
    if (*known != 0) {
        return *known - 2;
    }
    *known = 1;
    if (finder->graph->wants_types && !debug_info_exists(finder->graph->pid, module)) {
        struct unnamed_module unnamed = {keep_text(finder, module->path),
                                         keep_text(finder, module->build_id)};
        finder->failed |= !ARRAY_PUSH(&finder->anchors->unnamed, unnamed);
        *known = (uint32_t)finder->anchors->unnamed.count + 1;
    }
    return *known - 2;
}

/* Without symbols each pointer is a root. Those of one container's header are taken together. */
static size_t add_unnamed_header(struct finder *finder, size_t first)
{
    const struct heap_root *roots = finder->catalog->roots.items;
    uint32_t start = (uint32_t)finder->anchors->edges.count;
    uint64_t distance = 0;
    for (size_t i = first; i < finder->catalog->roots.count && roots[i].kind == ROOT_GLOBAL &&
                           roots[i].pointer_count == 1 &&
                           unnamed_distance(roots[first].name, roots[i].name, &distance) &&
                           distance < HEADERS_MAX_BYTES;
         i++) {
        struct edge edge = edge_of(finder, &roots[i], 0, FIGURE_UNKNOWN);
        edge.offset = distance;
        add_edge(finder, edge);
    }
    struct span span = {.edges = finder->anchors->edges.items,
                        .first = start,
                        .end = (uint32_t)finder->anchors->edges.count};
    uint64_t bytes =
        span.end > start ? headers_recognise(finder->graph, &span, NO_NODE, start).bytes : 0;
    finder->anchors->edges.count = span_seek(finder->graph, &span, bytes);
    return finder->anchors->edges.count - start;
}

/* A local one is named "function(): variable". */
static size_t add_runtime_variable(struct finder *finder, const struct heap_root *root)
{
    const char *joint = root->kind != ROOT_GLOBAL ? strstr(root->name, ": ") : NULL;
    struct anchor anchor =
        root->kind == ROOT_GLOBAL
            ? begin_anchor(finder, ANCHOR_GLOBAL, graph_name(finder->graph, root->name))
            : begin_anchor(finder, ANCHOR_THREAD, finder->thread_name);
    if (joint != NULL) {
        anchor.place = name_of(finder, root->name, (size_t)(joint - root->name));
        anchor.variable = graph_name(finder->graph, joint + 2);
    }
    anchor.is_of_runtime = true;
    add_edges(finder, root, FIGURE_UNKNOWN);
    end_anchor(finder, anchor);
    return 1;
}

/* Returns how many roots it has taken. */
static size_t add_global(struct finder *finder, size_t number)
{
    struct graph *graph = finder->graph;
    const struct heap_root *root = &finder->catalog->roots.items[number];
    if (root->is_variable) {
        return add_runtime_variable(finder, root);
    }
    const struct heap_module *module = catalog_find_module(finder->catalog, root->start);
    bool is_runtime = module != NULL && debug_info_skips(module);
    struct anchor anchor = begin_anchor(finder, is_runtime ? ANCHOR_RUNTIME : ANCHOR_GLOBAL,
                                        graph_name_variable(graph, root->name));
    anchor.module = unnamed_of(finder, module);
    struct variable variable;
    size_t taken = 0;
    if (graph->debug_info != NULL &&
        debug_info_find_global(graph->debug_info, root->start, &variable)) {
        size_t length = 0;
        uint64_t offset = 0;
        if (unnamed_parse(root->name, &length, &offset)) {
            anchor.top = name_of(finder, variable.name, strlen(variable.name));
        }
        anchor.form = form_of(finder, &variable);
        add_edges(finder, root, variable.address);
    } else if ((taken = add_unnamed_header(finder, number)) == 0) {
        add_edges(finder, root, root->start);
    }
    end_anchor(finder, anchor);
    return max_u64(taken, 1);
}

static struct anchor begin_variable(struct finder *finder, const struct variable *variable)
{
    struct anchor anchor = begin_anchor(finder, ANCHOR_THREAD, finder->thread_name);
    anchor.place = variable->function != NULL ? name_function(finder, variable->function) : NO_NODE;
    anchor.variable = name_of(finder, variable->name, strlen(variable->name));
    anchor.form = form_of(finder, variable);
    return anchor;
}

static void add_local(void *context, const struct variable *variable)
{
    struct finder *finder = context;
    uint32_t first = (uint32_t)finder->anchors->edges.count;
    const struct graph *graph = finder->graph;
    uint32_t block =
        variable->is_in_register ? graph_block_around(graph, variable->address) : NO_NODE;
    if (block != NO_NODE && graph->reach.items[block] == REACH_LIVE) {
        uint64_t inside = variable->address - addresses_get(&graph->addresses, block);
        add_edge(finder,
                 (struct edge){variable->offset, (uint32_t)min_u64(inside, UINT32_MAX), block});
    }
    for (size_t i = ARRAY_RANK(&finder->stack, variable->address - 1);
         !variable->is_in_register && i < finder->stack.count &&
         finder->stack.items[i].offset - variable->address < variable->size;
         i++) {
        struct edge edge = finder->stack.items[i];
        edge.offset += variable->offset - variable->address;
        add_edge(finder, edge);
    }
    if (first < finder->anchors->edges.count) {
        struct anchor anchor = begin_variable(finder, variable);
        anchor.first = first;
        end_anchor(finder, anchor);
    }
}

static void add_variables(struct finder *finder, const struct heap_thread *thread,
                          const struct heap_root *roots, size_t count)
{
    struct debug_info *info = finder->graph->debug_info;
    finder->stack.count = 0;
    for (const struct heap_root *root = roots; root < roots + count; root++) {
        for (size_t i = 0;
             root->kind != ROOT_REGISTERS && !root->is_variable && i < root->pointer_count; i++) {
            finder->failed |= !ARRAY_PUSH(&finder->stack, edge_of(finder, root, i, 0));
        }
    }
    ARRAY_SORT(&finder->stack, array_compare_keys);
    struct variable variable = {0};
    for (const struct heap_root *root = roots; root < roots + count; root++) {
        for (size_t i = 0; root->kind == ROOT_TLS && i < root->pointer_count; i++) {
            uint64_t address = edge_of(finder, root, i, 0).offset;
            struct variable found;
            if (address - variable.address >= variable.size &&
                debug_info_find_thread_local(info, thread, address, &found)) {
                variable = found;
                add_local(finder, &variable);
            }
        }
    }
    for (uint32_t frame = (uint32_t)thread->frames.count; frame-- > 0;) {
        debug_info_visit_locals(info, thread, frame, add_local, finder);
    }
}

static void add_thread_root(struct finder *finder, const struct heap_thread *thread,
                            const struct heap_root *root)
{
    struct anchor anchor = begin_anchor(finder, ANCHOR_THREAD, finder->thread_name);
    /* The last frame has all the stack that could not be unwound. */
    bool is_frame = root->kind == ROOT_FRAME && (size_t)root->frame + 1 < thread->frames.count;
    const char *place = roots_place_name(root->kind);
    anchor.place = is_frame ? name_function(finder, thread->frames.items[root->frame].name)
                            : name_of(finder, place, strlen(place));
    if (is_frame && root->pointer_count > 0) {
        uint64_t pc = thread->frames.items[root->frame].pc;
        anchor.module = unnamed_of(finder, catalog_find_module(finder->catalog, pc));
    }
    add_edges(finder, root, is_frame || root->kind == ROOT_TLS ? root->start : FIGURE_UNKNOWN);
    end_anchor(finder, anchor);
}

/* Returns how many roots it has taken. */
static size_t add_thread(struct finder *finder, size_t first)
{
    const struct heap_root *roots = &finder->catalog->roots.items[first];
    const struct heap_thread *thread = &finder->catalog->threads.items[roots->thread];
    size_t count = 1;
    while (first + count < finder->catalog->roots.count && heap_is_of_thread(roots[count].kind) &&
           roots[count].thread == roots->thread) {
        count++;
    }
    /* A core has no names of threads, and their ids differ from run to run. */
    finder->thread_name = graph_name(
        finder->graph, text_starts_with(thread->name, "tid ") ? "unnamed" : thread->name);
    for (size_t i = 0; i < count; i++) {
        if (roots[i].is_variable) {
            add_runtime_variable(finder, &roots[i]);
        }
    }
    if (finder->graph->debug_info != NULL) {
        add_variables(finder, thread, roots, count);
    }
    static const enum root_kind order[] = {ROOT_TLS, ROOT_FRAME, ROOT_REGISTERS};
    for (size_t kind = 0; kind < COUNT_OF(order); kind++) {
        for (size_t i = count; i-- > 0;) {
            if (roots[i].kind == order[kind] && !roots[i].is_variable) {
                add_thread_root(finder, thread, &roots[i]);
            }
        }
    }
    return count;
}

static size_t add_mapping(struct finder *finder, size_t number)
{
    const struct heap_root *root = &finder->catalog->roots.items[number];
    struct anchor anchor =
        begin_anchor(finder, ANCHOR_MAPPING, graph_name(finder->graph, root->name));
    add_edges(finder, root, FIGURE_UNKNOWN);
    end_anchor(finder, anchor);
    return 1;
}

/* A program that has the library linked in still has the vtables of its streams and locales. */
static bool has_libstdcxx(const struct heap_catalog *catalog)
{
    bool found = false;
    for (size_t i = 0; i < catalog->modules.count; i++) {
        found |= text_starts_with(text_base_name(catalog->modules.items[i].path), "libstdc++");
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        const char *name = catalog->types.items[i].name;
        found |= text_starts_with(name, "std::_") && !text_starts_with(name, "std::__1");
    }
    return found;
}

bool anchors_find(struct graph *graph, const struct heap_catalog *catalog, const uint32_t *targets)
{
    struct finder finder = {.graph = graph,
                            .anchors = &graph->anchors,
                            .catalog = catalog,
                            .targets = targets,
                            .unnamed_of = memory_alloc(catalog->modules.count * sizeof(uint32_t))};
    graph->anchors.has_libstdcxx = has_libstdcxx(catalog);
    for (size_t i = 0; i < catalog->types.count; i++) {
        graph->anchors.has_vtables |=
            catalog->types.items[i].name[0] != '\0' && catalog->types.items[i].traits == 0;
    }
    finder.failed = finder.unnamed_of == NULL;
    for (size_t i = 0; i < catalog->roots.count && !finder.failed;) {
        const struct heap_root *root = &catalog->roots.items[i];
        if (heap_is_of_thread(root->kind)) {
            i += add_thread(&finder, i);
        } else {
            i += root->kind == ROOT_GLOBAL ? add_global(&finder, i) : add_mapping(&finder, i);
        }
    }
    memory_free(finder.unnamed_of);
    ARRAY_FREE(&finder.stack);
    return !finder.failed;
}
