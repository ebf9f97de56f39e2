#include "cli/list.h"

#include <unistd.h>

#include "cli/attach/attach.h"
#include "cli/client/session.h"
#include "cli/render/console.h"
#include "cli/render/table.h"
#include "common/os/system.h"

enum {
    HELLO_MS = 250
};

static json_t *describe(const struct process *process)
{
    json_t *object = json_object();
    struct buffer command = {0};
    process_append_command(process, &command);
    json_put_figure(object, "pid", (uint64_t)process->pid);
    json_put_figure(object, "rss_bytes", process->rss_bytes);
    json_put_text(object, "command", buffer_text(&command));
    buffer_free(&command);
    return object;
}

/* Only the agent knows whether it has a socket's path as well. */
static void put_address(json_t *object, struct session *session)
{
    json_put_text(object, "address", session->client.endpoint.address);
    bool absent = false;
    struct error ignored;
    if (session_connect(session, clock_after_ms(HELLO_MS), &absent, &ignored) &&
        json_get_text(session->hello, "address")[0] == '/') {
        json_put_text(object, "address", json_get_text(session->hello, "address"));
    }
    session_disconnect(session);
}

bool list_listening(bool as_json, struct error *err)
{
    session_list sessions = {0};
    bool ok = sessions_find_listening(&sessions, err);
    struct buffer text = {0};
    for (size_t i = 0; ok && i < sessions.count; i++) {
        json_t *object = describe(&sessions.items[i].process);
        if (as_json) {
            put_address(object, &sessions.items[i]);
            ok = console_json(stdout, object, err);
        } else {
            buffer_printf(&text, "%d %s\n", sessions.items[i].process.pid,
                          json_get_text(object, "command"));
        }
        json_decref(object);
    }
    sessions_free(&sessions);
    return ok && console_text(stdout, &text, err);
}

static int compare_by_rss(const void *left, const void *right)
{
    /* Adding 1 puts FIGURE_UNKNOWN last. */
    return compare_u64(((const struct process *)right)->rss_bytes + 1,
                       ((const struct process *)left)->rss_bytes + 1);
}

bool list_candidates(bool as_json, struct error *err)
{
    pid_list pids = {0};
    ARRAY(struct process) processes = {0};
    bool ok = process_list(&pids, err);
    for (size_t i = 0; ok && i < pids.count; i++) {
        struct process process;
        struct error ignored;
        if (pids.items[i] != getpid() && process_find(pids.items[i], &process, &ignored)) {
            ok = ARRAY_PUSH(&processes, process) || error_no_memory(err);
        }
    }
    ARRAY_SORT(&processes, compare_by_rss);
    static const char *const names[] = {
        [ACCESS_KERNEL] = "kernel", [ACCESS_OUTSIDE] = "outside", [ACCESS_ATTACH] = "attach"};
    struct table table = {.alignment = "rrlll"};
    table_row(&table, "PID\tRSS\tAllocator\tAccess\tCommand");
    for (size_t i = 0; ok && i < processes.count; i++) {
        const char *allocator = NULL;
        enum attach_access access = attach_find_access(&processes.items[i], &allocator);
        if (access != ACCESS_NONE) {
            json_t *object = describe(&processes.items[i]);
            if (allocator != NULL) {
                json_put_text(object, "allocator", allocator);
            }
            json_put_text(object, "access", names[access]);
            table_row(&table, "%d\t%s\t%s\t%s\t%.200s", processes.items[i].pid,
                      label_bytes(object, "rss_bytes").text, allocator != NULL ? allocator : "-",
                      names[access], json_get_text(object, "command"));
            ok = !as_json || console_json(stdout, object, err);
            json_decref(object);
        }
    }
    struct buffer text = {0};
    table_flush(&table, &text);
    ok = ok && (as_json || console_text(stdout, &text, err));
    buffer_free(&text);
    ARRAY_FREE(&processes);
    ARRAY_FREE(&pids);
    return ok;
}
