/* The agent counts the blocks by vtable and size. Debug information gives more names, but takes the
 * whole graph, so that is built only where there is some. */
#include "cli/commands/view.h"
#include "cli/graph/answer.h"
#include "cli/graph/naming.h"
#include "cli/render/census.h"
#include "cli/symbols/mapped.h"
#include "protocol/modules.h"

/* A baseline stays in the agent, with the names that the agent knows. */
static bool wants_types(const struct task *task)
{
    return !json_get_flag(task->values, "no_types") && !json_get_flag(task->values, "baseline") &&
           !json_get_flag(task->values, "diff") &&
           json_get_figure(task->session->hello, "capture_version") != FIGURE_UNKNOWN;
}

static bool process_has_types(const struct process *process)
{
    struct heap_catalog catalog = {.has_offsets = true};
    mapped_add_modules(process, &catalog);
    bool has_types = naming_is_possible(process->pid, &catalog);
    catalog_free(&catalog);
    return has_types;
}

static bool listed_modules_have_types(const json_t *result)
{
    struct heap_module module;
    bool has_types = false;
    for (size_t i = 0; !has_types && modules_get(result, i, &module); i++) {
        has_types = naming_reads_module(0, &module);
    }
    return has_types;
}

static json_t *count_in_graph(struct task *task, struct error *err)
{
    static const char *const of_dumps[] = {"file_bytes", "heap_in_use_bytes", "cached_bytes",
                                           "interval_bytes"};
    struct graph *graph = graph_new();
    if (graph == NULL) {
        error_no_memory(err);
        return NULL;
    }
    graph_want_types(graph, task->session->process.pid);
    json_t *params =
        json_pack("{s:s, s:b}", "format", "capture", "force", json_get_flag(task->values, "force"));
    json_t *result = task_capture(task, "heap_dump", params, graph_consumer(graph), err);
    for (size_t i = 0; i < COUNT_OF(of_dumps); i++) {
        json_object_del(result, of_dumps[i]);
    }
    if (result != NULL && !answer_check_whole(graph, err)) {
        json_put_note(result, "the blocks have no types from debug information: %s", err->message);
    }
    if (result != NULL && !answer_put_types(graph, result, err)) {
        json_decref(result);
        result = NULL;
    }
    json_decref(params);
    graph_free(graph);
    return result;
}

static json_t *count(struct task *task, struct error *err)
{
    const struct session *session = task->session;
    if (session->core == NULL && session->process.pid != 0 && wants_types(task) &&
        process_has_types(&session->process)) {
        return count_in_graph(task, err);
    }
    /* A core file tells its modules only with an answer, and asking it twice harms nobody. */
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    if (session->core != NULL && wants_types(task) && listed_modules_have_types(result)) {
        json_decref(result);
        return count_in_graph(task, err);
    }
    census_demangle(result, "types");
    return result;
}

static json_t *run(struct task *task, struct error *err)
{
    json_t *result = count(task, err);
    json_object_del(result, "modules");
    census_keep_top(result, "types", task->values);
    return result;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    table_baseline_heading(result, out);
    census_render_types(result, census_rows(values), out);
    census_render_unexamined(result, out);
}

const struct view view_heap_histogram = {.run = run, .render = render};
