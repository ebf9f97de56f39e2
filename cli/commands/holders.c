#include "cli/analyze/holders.h"
#include "cli/analyze/path.h"
#include "cli/analyze/report.h"
#include "cli/commands/view.h"
#include "cli/render/census.h"
#include "cli/render/origin.h"

static bool answer(struct graph *graph, uint64_t address, const json_t *values, json_t *result,
                   struct error *err)
{
    json_object_del(result, "file_bytes");
    if (address != FIGURE_UNKNOWN) {
        return path_put(graph, address, result, err);
    }
    return holders_put(graph, min_u64(json_get_figure(values, "top"), SIZE_MAX), result, err);
}

static bool resolve_sites(json_t *result, pid_t pid, struct error *err)
{
    const json_t *path = json_object_get(result, "path");
    return origin_resolve(
        result, path != NULL ? json_object_get(path, "steps") : json_object_get(result, "holders"),
        pid, err);
}

static json_t *run(struct task *task, struct error *err)
{
    uint64_t address = json_get_figure(task->values, "path");
    struct graph *graph = graph_new();
    if (graph == NULL) {
        error_no_memory(err);
        return NULL;
    }
    if (address != FIGURE_UNKNOWN) {
        graph_keep_offsets(graph);
    }
    json_put_text(task->params, "format", "capture");
    json_t *result = task_capture(task, "heap_dump", task->params, graph_consumer(graph), err);
    if (result != NULL && !(answer(graph, address, task->values, result, err) &&
                            resolve_sites(result, task->session->process.pid, err))) {
        json_decref(result);
        result = NULL;
    }
    graph_free(graph);
    return result;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    if (json_object_get(values, "path") != NULL) {
        report_path(result, out);
    } else {
        report_holders(result, census_rows(values), out);
    }
}

const struct view view_holders = {.run = run, .render = render, .needs = "heap_dump"};
