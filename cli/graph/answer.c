#include "cli/graph/answer.h"

#include "cli/graph/holders.h"
#include "cli/graph/parts.h"
#include "cli/memory/guard.h"

#define NO_ROOM "the graph of this heap does not fit into the memory that hpcmd may take"
#define REMEDY "run hpcmd outside the cgroup, or analyze a heap_dump where there is more memory"

bool answer_check_whole(const struct graph *graph, struct error *err)
{
    if (!graph->is_shed) {
        return true;
    }
    error_set(err, ERROR_NO_MEMORY, NO_ROOM);
    return error_hint(err, REMEDY);
}

bool answer_put_holders(struct graph *graph, size_t top, json_t *result, struct error *err)
{
    if (!memory_check_json(err)) {
        return false;
    }
    /* The list is built apart from the result, so that half of one can be thrown away. */
    json_t *holders = json_object();
    json_object_set(holders, "interval_bytes", json_object_get(result, "interval_bytes"));
    bool fits = !graph->is_shed && holders_put(graph, top, holders, err);
    if (memory_check_json(err) && fits) {
        json_array_extend(json_object_get(result, "notes"), json_object_get(holders, "notes"));
        json_object_update_missing(result, holders);
    } else {
        json_object_clear(holders);
        graph_shed(graph);
        json_put_note(result, "holders were not looked for: " NO_ROOM "; " REMEDY);
    }
    json_decref(holders);
    return true;
}

static bool put_census(const struct graph *graph, bool with_leaks, json_t *result,
                       struct error *err)
{
    struct census counted = {0};
    graph_count_blocks(graph, &counted);
    const struct census *census = graph->is_shed ? &graph->census : &counted;
    struct census_names names = {graph->types.items, false};
    bool ok = !with_leaks || census_put_leaks(census, names, result, err);
    /* Both lists use this key for what they leave out. */
    json_put_figure(result, "omitted_leaked_bytes", json_get_figure(result, "omitted_bytes"));
    /* The census adds to these. */
    json_object_del(result, "omitted_bytes");
    json_object_del(result, "blocks");
    json_object_del(result, "bytes");
    ok = ok && census_put_types(census, names, result, err);
    census_free(&counted);
    return ok;
}

bool answer_put_types(const struct graph *graph, json_t *result, struct error *err)
{
    return put_census(graph, false, result, err);
}

bool answer_put_types_and_leaks(const struct graph *graph, json_t *result, struct error *err)
{
    if (!graph->knows_leaks) {
        json_put_note(result,
                      "leaks were not looked for: those of an HPROF file take the graph to find");
    }
    return put_census(graph, graph->knows_leaks, result, err);
}
