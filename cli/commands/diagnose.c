#include <string.h>

#include "cli/analyze/holders.h"
#include "cli/commands/view.h"
#include "cli/diagnose/findings.h"
#include "cli/diagnose/survey.h"
#include "cli/render/resident.h"

enum {
    HOLDERS = 3,
    INDENT = 4
};

static bool read_blocks(struct task *task, json_t *stats, json_t *blocks, struct error *err)
{
    struct graph *graph = graph_new();
    if (graph == NULL) {
        return error_no_memory(err);
    }
    struct block_survey survey = {.next = graph_consumer(graph), .result = blocks};
    json_put_text(task->params, "format", "capture");
    json_t *dump =
        task_capture(task, "heap_dump", task->params, block_survey_consumer(&survey), err);
    bool ok = dump != NULL && holders_put(graph, HOLDERS, blocks, err);
    size_t i = 0;
    json_t *note = NULL;
    json_array_foreach (json_object_get(dump, "notes"), i, note) {
        json_put_note(stats, "%s", json_is_string(note) ? json_string_value(note) : "");
    }
    json_object_set(stats, "coverage", json_object_get(dump, "coverage"));
    json_object_set(stats, "pause_ms", json_object_get(dump, "pause_ms"));
    json_decref(dump);
    block_survey_free(&survey);
    graph_free(graph);
    return ok;
}

static json_t *run(struct task *task, struct error *err)
{
    json_t *stats = task_call(task, "native_stats", NULL, NULL, err);
    json_t *blocks = json_object();
    bool ok = stats != NULL && read_blocks(task, stats, blocks, err);
    /* Near its limit a process most needs a verdict, so it gets what can be said without a
     * snapshot. */
    if (!ok && stats != NULL && (err->code == ERROR_UNSUPPORTED || err->code == ERROR_NO_MEMORY)) {
        json_put_note(stats, "leaks and holders were not looked for: %s", err->message);
        json_object_clear(blocks);
        ok = true;
    }
    ok = ok && (findings_put(stats, blocks, session_pid(task->session)) || error_no_memory(err));
    json_decref(blocks);
    if (!ok) {
        json_decref(stats);
    }
    return ok ? stats : NULL;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "lrr"};
    resident_add_rows(&table, result, false);
    if (json_get_figure(result, "swap_bytes") != 0) {
        table_bytes(&table, "Swap", result, "swap_bytes");
    }
    table_bytes(&table, "Memory limit", result, "limit_bytes");
    table_flush(&table, out);
    size_t i = 0;
    json_t *finding = NULL;
    json_array_foreach (json_object_get(result, "findings"), i, finding) {
        struct buffer line = {0};
        buffer_printf(out, "\n%s", json_get_text(finding, "kind"));
        if (strcmp(json_get_text(finding, "kind"), "healthy") != 0) {
            buffer_printf(out, ": %s", label_bytes(finding, "bytes").text);
        }
        buffer_printf(out, "\n");
        table_wrap(out, INDENT, json_get_text(finding, "summary"));
        buffer_printf(&line, "Next: %s", json_get_text(finding, "advice"));
        table_wrap(out, INDENT, buffer_text(&line));
        buffer_free(&line);
    }
}

const struct view view_diagnose = {.run = run, .render = render, .needs = "heap_dump"};
