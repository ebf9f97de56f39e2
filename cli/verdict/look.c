#include "cli/verdict/look.h"

#include "cli/attach/attach.h"
#include "cli/diagnose/block_census.h"
#include "cli/diagnose/findings.h"
#include "cli/diagnose/rss_breakdown.h"
#include "cli/diagnose/runtime_parts.h"
#include "cli/graph/answer.h"
#include "common/os/system.h"

enum {
    LISTED_HOLDERS = 3
};

void look_copy_notes(json_t *stats, const json_t *from)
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
    json_object_set(blocks, "modules", json_object_get(dump, "modules"));
    json_object_set(blocks, "interval_bytes", json_object_get(dump, "interval_bytes"));
    bool ok = dump != NULL && answer_put_holders(graph, LISTED_HOLDERS, blocks, err);
    look_copy_notes(stats, dump);
    look_copy_notes(stats, blocks);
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
    rss_breakdown_add_heaps(stats, json_get_figure(dump, "beside_heaps_bytes"));
    runtime_parts_settle(stats);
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

bool look_take(struct task *task, struct look *look, struct error *err)
{
    json_t *stats = task_call(task, "native_stats", NULL, NULL, err);
    json_t *blocks = json_object();
    *look = (struct look){stats, blocks, clock_now_ns()};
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
    return ok && findings_put(stats, blocks, session_pid(task->session), err);
}

void look_free(struct look *look)
{
    json_decref(look->stats);
    json_decref(look->blocks);
    *look = (struct look){0};
}
