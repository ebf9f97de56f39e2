#include "cli/leak_check/gate.h"

#include "cli/graph/answer.h"
#include "cli/graph/parts.h"
#include "cli/symbols/frames.h"
#include "protocol/origin.h"

struct verdict {
    bool is_known;
    struct suppression *rule;
};

struct sifting {
    struct graph *graph;
    struct suppressions *suppressions;
    struct frames frames;
    struct verdict *by_type;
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
static struct suppression *match_type(struct sifting *sifting, const struct heap_type *type)
{
    json_t *scratch = json_object();
    json_t *site = origin_add(scratch, type, 0, 0);
    struct suppression *rule = suppressions_match(sifting->suppressions, site);
    if (rule == NULL && type->frames.count > 0 && type->frames.items[0].pc != 0) {
        frames_resolve(&sifting->frames, site);
        rule = suppressions_match(sifting->suppressions, site);
    }
    json_decref(scratch);
    return rule;
}

static bool match_blocks(struct sifting *sifting)
{
    const struct graph *graph = sifting->graph;
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        if (graph->reach.items[block] == REACH_LIVE) {
            continue;
        }
        const struct shape *shape = graph_shape(graph, block);
        const struct heap_type *type = &graph->types.items[shape->type];
        struct verdict *verdict = &sifting->by_type[shape->type];
        if (!verdict->is_known) {
            *verdict = (struct verdict){true, match_type(sifting, type)};
        }
        if (verdict->rule == NULL) {
            sifting->blocks_without_stack += type->frames.count == 0 ? 1 : 0;
            continue;
        }
        verdict->rule->blocks++;
        verdict->rule->bytes += shape->size;
        graph->reach.items[block] = REACH_LIVE;
        if (!ARRAY_PUSH(&sifting->unread, block)) {
            return false;
        }
    }
    return true;
}

static bool follow_pointers(struct sifting *sifting)
{
    const struct graph *graph = sifting->graph;
    while (sifting->unread.count > 0) {
        uint32_t block = sifting->unread.items[--sifting->unread.count];
        sifting->suppressions->blocks++;
        sifting->suppressions->bytes += graph_shape(graph, block)->size;
        for (uint32_t edge = graph->first_edge.items[block];
             edge < graph->first_edge.items[block + 1]; edge++) {
            uint32_t target = graph->edges.items[edge];
            if (target >= graph_blocks(graph) || graph->reach.items[target] == REACH_LIVE) {
                continue;
            }
            graph->reach.items[target] = REACH_LIVE;
            if (!ARRAY_PUSH(&sifting->unread, target)) {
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
    struct sifting sifting = {.graph = graph,
                              .suppressions = suppressions,
                              .by_type = memory_alloc(graph->types.count * sizeof(struct verdict))};
    bool ok = frames_open(&sifting.frames, pid, graph->modules, err) &&
              ((sifting.by_type != NULL && match_blocks(&sifting) && follow_pointers(&sifting)) ||
               error_no_memory(err));
    suppressions_put(suppressions, result);
    if (sifting.blocks_without_stack > 0) {
        json_put_note(result, "a pattern needs an allocation stack, and some lost blocks have "
                              "none; start the program with: hpcmd run --profile=0");
    }
    frames_close(&sifting.frames);
    memory_free(sifting.by_type);
    ARRAY_FREE(&sifting.unread);
    return ok;
}
