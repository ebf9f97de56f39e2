#include "cli/leak_check/gate.h"

#include "cli/graph/answer.h"
#include "cli/graph/parts.h"
#include "cli/symbols/frames.h"
#include "protocol/origin.h"

struct type_match {
    bool is_known;
    struct suppression *rule;
};

struct filter {
    struct graph *graph;
    struct suppressions *suppressions;
    struct frames frames;
    struct type_match *by_type;
    ARRAY(uint32_t) unread;
    uint64_t blocks_without_stack;
};

bool gate_is_exceeded(const json_t *values, const json_t *result)
{
    uint64_t tolerated = json_get_figure(values, "tolerate");
    return tolerated != FIGURE_UNKNOWN && tolerated > 0
               ? json_get_figure(result, "leaked_bytes") > tolerated
               : json_get_figure(result, "leaked_blocks") != 0;
}

bool gate_is_wanted(const json_t *values)
{
    return json_get_flag(values, "fail") || json_object_get(values, "tolerate") != NULL ||
           json_object_get(values, "error_exitcode") != NULL;
}

int gate_status(const json_t *values, const json_t *result)
{
    if (!gate_is_wanted(values) || !gate_is_exceeded(values, result)) {
        return 0;
    }
    uint64_t status = json_get_figure(values, "error_exitcode");
    return status != FIGURE_UNKNOWN ? (int)status : 1;
}

/* A dump has its functions' names even where their files are gone. The files add the rest. */
static struct suppression *match_type(struct filter *filter, const struct heap_type *type)
{
    json_t *scratch = json_object();
    json_t *site = origin_add(scratch, type, 0, 0);
    struct suppression *rule = suppressions_match(filter->suppressions, site);
    if (rule == NULL && type->frames.count > 0 && type->frames.items[0].pc != 0) {
        frames_resolve(&filter->frames, site);
        rule = suppressions_match(filter->suppressions, site);
    }
    json_decref(scratch);
    return rule;
}

static bool match_blocks(struct filter *filter)
{
    const struct graph *graph = filter->graph;
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        if (graph->reach.items[block] == REACH_LIVE) {
            continue;
        }
        const struct shape *shape = graph_shape(graph, block);
        const struct heap_type *type = &graph->types.items[shape->type];
        struct type_match *match = &filter->by_type[shape->type];
        if (!match->is_known) {
            *match = (struct type_match){true, match_type(filter, type)};
        }
        if (match->rule == NULL) {
            filter->blocks_without_stack += type->frames.count == 0 ? 1 : 0;
            continue;
        }
        match->rule->blocks++;
        match->rule->bytes += shape->size;
        graph->reach.items[block] = REACH_LIVE;
        if (!ARRAY_PUSH(&filter->unread, block)) {
            return false;
        }
    }
    return true;
}

static bool follow_pointers(struct filter *filter)
{
    const struct graph *graph = filter->graph;
    while (filter->unread.count > 0) {
        uint32_t block = filter->unread.items[--filter->unread.count];
        filter->suppressions->blocks++;
        filter->suppressions->bytes += graph_shape(graph, block)->size;
        for (uint32_t edge = graph->first_edge.items[block];
             edge < graph->first_edge.items[block + 1]; edge++) {
            uint32_t target = graph->edges.items[edge];
            if (target >= graph_blocks(graph) || graph->reach.items[target] == REACH_LIVE) {
                continue;
            }
            graph->reach.items[target] = REACH_LIVE;
            if (!ARRAY_PUSH(&filter->unread, target)) {
                return false;
            }
        }
    }
    return true;
}

bool gate_suppress(struct graph *graph, struct suppressions *suppressions, pid_t pid,
                   json_t *result, struct error *err)
{
    if (!suppressions->is_given) {
        return true;
    }
    if (!answer_check_whole(graph, err)) {
        return false;
    }
    suppressions->blocks = suppressions->bytes = 0;
    for (size_t i = 0; i < suppressions->rules.count; i++) {
        suppressions->rules.items[i].blocks = suppressions->rules.items[i].bytes = 0;
    }
    struct filter filter = {.graph = graph,
                            .suppressions = suppressions,
                            .by_type =
                                memory_alloc(graph->types.count * sizeof(struct type_match))};
    bool ok = frames_open(&filter.frames, pid, graph->modules, err) &&
              ((filter.by_type != NULL && match_blocks(&filter) && follow_pointers(&filter)) ||
               error_no_memory(err));
    suppressions_put(suppressions, result);
    if (filter.blocks_without_stack > 0) {
        json_put_note(result, "a pattern needs an allocation stack, and some lost blocks have "
                              "none; start the program with: hpcmd run --profile=0");
    }
    frames_close(&filter.frames);
    memory_free(filter.by_type);
    ARRAY_FREE(&filter.unread);
    return ok;
}
