#include <string.h>

#include "cli/attach/attach.h"
#include "cli/commands/view.h"
#include "cli/diagnose/block_census.h"
#include "cli/diagnose/division.h"
#include "cli/diagnose/findings.h"
#include "cli/graph/answer.h"
#include "cli/render/resident.h"

enum {
    HOLDERS = 3,
    SIZE_COLUMNS = 10,
    INDENT = SIZE_COLUMNS + 2
};

static void copy_notes(json_t *stats, const json_t *from)
{
    size_t i = 0;
    json_t *note = NULL;
    json_array_foreach (json_object_get(from, "notes"), i, note) {
        if (json_is_string(note)) {
            json_put_note_once(stats, "%s", json_string_value(note));
        }
    }
}

static bool read_blocks(struct task *task, json_t *stats, json_t *blocks, struct error *err)
{
    struct graph *graph = answer_new_graph(task->values, task->session->process.pid);
    if (graph == NULL) {
        return error_no_memory(err);
    }
    struct block_census census = {.next = graph_consumer(graph), .result = blocks};
    json_put_text(task->params, "format", "capture");
    json_t *dump =
        task_capture(task, "heap_dump", task->params, block_census_consumer(&census), err);
    bool ok = dump != NULL && answer_put_holders(graph, HOLDERS, blocks, err);
    copy_notes(stats, dump);
    copy_notes(stats, blocks);
    ok = ok && (json_object_get(blocks, "owners") != NULL || answer_put_types(graph, blocks, err));
    static const char *const carried[] = {"coverage",
                                          "coverage_percent",
                                          "unexamined_bytes",
                                          "heaps",
                                          "unlisted_heaps",
                                          "pause_ms",
                                          "huge_pages_split_bytes",
                                          "huge_pages_lost_bytes",
                                          "locked_bytes",
                                          "locked_unrestored_bytes"};
    for (size_t i = 0; i < COUNT_OF(carried); i++) {
        json_object_set(stats, carried[i], json_object_get(dump, carried[i]));
    }
    division_add_heaps(stats, json_get_figure(dump, "beside_heaps_bytes"));
    json_decref(dump);
    block_census_free(&census);
    graph_free(graph);
    return ok;
}

/* Near a limit a process most needs a verdict, so it gets what can be said without a snapshot. A
 * damaged heap, or a process that no longer answers, is a failure. */
static bool leaves_a_partial_verdict(const struct error *err)
{
    return err->code == ERROR_UNSUPPORTED || err->code == ERROR_NO_MEMORY ||
           err->code == ERROR_BUSY || err->code == ERROR_FAILED;
}

/* A trim needs the agent. `knows_of_outside` is set once an attach has failed. */
static bool can_have_agent(const struct session *session)
{
    const char *allocator = NULL;
    return !session->is_outside ||
           (!session->knows_of_outside &&
            attach_find_access(&session->process, &allocator) == ACCESS_ATTACH);
}

static json_t *run(struct task *task, struct error *err)
{
    json_t *stats = task_call(task, "native_stats", NULL, NULL, err);
    json_t *blocks = json_object();
    bool ok = stats != NULL && read_blocks(task, stats, blocks, err);
    if (!ok && stats != NULL && leaves_a_partial_verdict(err)) {
        json_put_note(stats, "leaks and holders were not looked for: %s%s%s", err->message,
                      err->hint[0] != '\0' ? "; " : "", err->hint);
        json_object_clear(blocks);
        ok = true;
    }
    if (ok && !can_have_agent(task->session)) {
        json_put_flag(stats, "can_trim", false);
    }
    ok = ok && findings_put(stats, blocks, session_pid(task->session), err);
    json_decref(blocks);
    if (!ok) {
        json_decref(stats);
    }
    return ok ? stats : NULL;
}

/* A holder's path and its command are never broken, so that they can be copied. */
static void append_holder(const json_t *finding, struct buffer *out)
{
    const char *summary = json_get_text(finding, "summary");
    const char *about = json_get_text(finding, "about");
    size_t tail = min_u64(strlen(summary), strlen(": ") + strlen(about));
    buffer_printf(out, "%*sholder: %.*s\n", INDENT, "", (int)(strlen(summary) - tail), summary);
    table_wrap(out, INDENT, about);
    buffer_printf(out, "%*s-> %s\n", INDENT, "", json_get_text(finding, "advice"));
}

/* The size stands in the margin of the first line. */
static void append_finding(const json_t *finding, struct buffer *out)
{
    const char *kind = json_get_text(finding, "kind");
    struct buffer line = {0};
    struct buffer wrapped = {0};
    if (strcmp(kind, "holder") == 0) {
        append_holder(finding, &wrapped);
    } else {
        buffer_printf(&line, "%s: %s", kind, json_get_text(finding, "summary"));
        table_wrap(&wrapped, INDENT, buffer_text(&line));
        line.size = 0;
        buffer_printf(&line, "-> %s", json_get_text(finding, "advice"));
        table_wrap(&wrapped, INDENT, buffer_text(&line));
    }
    buffer_printf(out, "\n%*s%s", SIZE_COLUMNS,
                  strcmp(kind, "healthy") != 0 ? label_bytes(finding, "bytes").text : "",
                  buffer_text(&wrapped) + min_u64(wrapped.size, SIZE_COLUMNS));
    out->failed = out->failed || line.failed || wrapped.failed;
    buffer_free(&line);
    buffer_free(&wrapped);
}

/* A lone heap has the rows above to itself. */
static void add_heaps(struct table *table, const json_t *result)
{
    const json_t *heaps = json_object_get(result, "heaps");
    for (size_t i = 0; json_array_size(heaps) > 1 && i < json_array_size(heaps); i++) {
        const json_t *heap = json_array_get(heaps, i);
        const json_t *parts = json_object_get(heap, "resident");
        if (i > 0 && json_get_figure(heap, "bytes") != 0) {
            table_row(table, "Allocated from %s\t%s", resident_heap_name(heap).text,
                      label_bytes(heap, "bytes").text);
        }
        if (resident_sum(parts) >= MIB) {
            table_row(table, "Resident for %s\t%s", resident_heap_name(heap).text,
                      units_bytes(resident_sum(parts)).text);
        }
    }
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "lrr"};
    resident_add_rows(&table, result, false);
    if (json_get_figure(result, "swap_bytes") != 0) {
        table_bytes(&table, "Swap", result, "swap_bytes");
    }
    if (json_object_get(result, "heap_resident") == NULL) {
        table_bytes(&table, "Allocated from malloc", result, "heap_in_use_bytes");
        table_bytes(&table, "Free in malloc", result, "heap_free_bytes");
    }
    add_heaps(&table, result);
    table_bytes(&table, "Memory limit", result, "limit_bytes");
    table_flush(&table, out);
    size_t i = 0;
    json_t *finding = NULL;
    json_array_foreach (json_object_get(result, "findings"), i, finding) {
        append_finding(finding, out);
    }
    if (json_array_size(json_object_get(result, "findings")) == 0) {
        buffer_printf(out, "\nNo verdict: nothing stands out in the part that could be examined\n");
    }
}

const struct view view_diagnose = {.run = run, .render = render, .needs = "heap_dump"};
