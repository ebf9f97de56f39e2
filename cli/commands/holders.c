#include "cli/owners/holders.h"
#include "cli/commands/view.h"
#include "cli/graph/answer.h"
#include "cli/graph/path.h"
#include "cli/owners/cut.h"
#include "cli/owners/files.h"
#include "cli/owners/missing.h"
#include "cli/owners/text.h"
#include "cli/owners/tree.h"
#include "cli/owners/under.h"
#include "cli/owners/words.h"
#include "cli/profile/formats.h"
#include "cli/render/census.h"
#include "cli/render/origin.h"

static bool present_owners(struct task *task, json_t *result, struct error *err)
{
    const struct process *process = &task->session->process;
    struct process now;
    struct error ignored;
    if (process->pid != 0 && process_find(process->pid, &now, &ignored) &&
        process_is_alive(process)) {
        json_put_figure(result, "rss_bytes", now.rss_bytes);
    }
    missing_note_if_notable(result, task->values, process->pid);
    if (!under_select(result, task->values, err)) {
        return false;
    }
    if (task->output != NULL) {
        profile_put_program(result, process);
        if (!owners_write(result, task->values, json_get_text(result, "program"), task->output,
                          err)) {
            return false;
        }
    }
    return cut_owners(result, task->values, CUT_USUAL_OWNERS, err);
}

static bool answer(struct task *task, struct graph *graph, uint64_t address, json_t *result,
                   struct error *err)
{
    json_object_del(result, "file_bytes");
    if (address != FIGURE_UNKNOWN) {
        return answer_check_whole(graph, err) && path_put(graph, address, result, err);
    }
    size_t top = min_u64(json_get_figure(task->values, "top"), SIZE_MAX);
    if (!answer_put_holders(graph, top, result, err) ||
        (task->output != NULL && !answer_check_whole(graph, err))) {
        return false;
    }
    if (json_object_get(result, "holders") != NULL) {
        return present_owners(task, result, err);
    }
    /* The largest types are the next best thing, but not what was asked for. */
    task->failed_check = true;
    bool ok = answer_put_types(graph, result, err);
    census_keep_top(result, "types", task->values);
    return ok;
}

static bool resolve_sites(json_t *result, pid_t pid, struct error *err)
{
    owner_tree tree;
    json_t *entries = json_array();
    bool ok = owner_tree_read(&tree, result, err);
    for (size_t i = 1; ok && i < tree.count; i++) {
        json_array_append(entries, tree.items[i].json);
    }
    json_array_extend(entries, json_object_get(result, "holders"));
    json_array_extend(entries, json_object_get(json_object_get(result, "path"), "steps"));
    ok = ok && origin_resolve(result, entries, pid, err);
    json_decref(entries);
    ARRAY_FREE(&tree);
    return ok;
}

static json_t *run(struct task *task, struct error *err)
{
    uint64_t address = json_get_figure(task->values, "path");
    if (!under_check_options(task->values, err)) {
        return NULL;
    }
    if (address != FIGURE_UNKNOWN && task->output != NULL) {
        error_set(err, ERROR_USAGE, "--path writes no FILE");
        return NULL;
    }
    struct graph *graph = answer_new_graph(task->values, task->session->process.pid);
    if (graph == NULL) {
        error_no_memory(err);
        return NULL;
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

static void render_lists(const json_t *result, const json_t *values, struct buffer *out)
{
    owners_render(result, values, out);
    if (json_object_get(result, "under") != NULL) {
        bool runs = json_object_get(result, "rss_bytes") != NULL;
        if (runs && json_object_get(result, "interval_bytes") == NULL) {
            buffer_printf(out, "After profile_start, this also shows who adds to it\n");
        }
        return;
    }
    buffer_printf(out, "\n");
    holders_render(result, values, out);
    /* A block's size counts whether or not its pages were ever written. */
    if (words_exceeds(json_get_figure(result, "held_bytes"),
                      json_get_figure(result, "rss_bytes"))) {
        buffer_printf(out, "That much is allocated, but the process has only %s resident\n",
                      label_bytes(result, "rss_bytes").text);
    }
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    if (json_object_get(values, "path") != NULL) {
        holders_render_path(result, out);
        return;
    }
    if (json_object_get(result, "file") != NULL) {
        owners_render_written(result, "file", out);
    } else if (json_object_get(result, "holders") != NULL) {
        render_lists(result, values, out);
    } else {
        census_render_types(result, census_rows(values), out);
    }
    census_render_unexamined(result, out);
}

const struct view view_holders = {
    .run = run, .render = render, .check_file = formats_check_name, .needs = "heap_dump"};
