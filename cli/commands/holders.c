#include "cli/render/holders.h"
#include "cli/commands/view.h"
#include "cli/graph/answer.h"
#include "cli/graph/path.h"
#include "cli/render/census.h"
#include "cli/render/origin.h"

static bool answer(struct task *task, struct graph *graph, uint64_t address, json_t *result,
                   struct error *err)
{
    json_object_del(result, "file_bytes");
    if (address != FIGURE_UNKNOWN) {
        return answer_check_whole(graph, err) && path_put(graph, address, result, err);
    }
    size_t top = min_u64(json_get_figure(task->values, "top"), SIZE_MAX);
    if (!answer_put_holders(graph, top, result, NULL, err)) {
        return false;
    }
    if (json_object_get(result, "holders") != NULL) {
        return true;
    }
    /* The largest types are the next best thing, but not what was asked for. */
    task->failed_check = true;
    bool ok = answer_put_types(graph, result, err);
    census_keep_top(result, "types", task->values);
    return ok;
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
    if (result != NULL && !(answer(task, graph, address, result, err) &&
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
        holders_render_path(result, out);
        return;
    }
    if (json_object_get(result, "holders") != NULL) {
        holders_render(result, census_rows(values), out);
    } else {
        census_render_types(result, census_rows(values), out);
    }
    census_render_unexamined(result, out);
}

const struct view view_holders = {.run = run, .render = render, .needs = "heap_dump"};
