#include <inttypes.h>
#include <string.h>

#include "cli/commands/view.h"
#include "cli/files/streams.h"
#include "cli/files/text_file.h"
#include "cli/fleet/exposition.h"
#include "cli/fleet/fleet.h"
#include "cli/fleet/round.h"
#include "cli/render/console.h"
#include "cli/render/skipped.h"

enum {
    DEFAULT_TIMEOUT_MS = 2000
};

/* A timer replaces its file on every run, but a slip of the hand must cost no other file. */
static bool holds_metrics(const char *path)
{
    FILE *file = streams_is_regular_file(path) ? text_file_open(path) : NULL;
    if (file == NULL) {
        return false;
    }
    char start[sizeof EXPOSITION_START] = {0};
    size_t size = fread(start, 1, sizeof start - 1, file);
    fclose(file);
    return size == 0 || strcmp(start, EXPOSITION_START) == 0;
}

static bool open_output(const struct joint_task *task, struct output *output, struct error *err)
{
    pid_t pid = task->sessions->count == 1 ? session_pid(&task->sessions->items[0]) : 0;
    if (pid == 0 && strstr(task->file, "%p") != NULL) {
        error_set(err, ERROR_USAGE, "the metrics of all processes go into one file");
        return error_hint(err, "leave %%p out of its name");
    }
    bool replaces = json_get_flag(task->common, "overwrite") ||
                    output_has_ending(task->file, ".prom") || holds_metrics(task->file);
    return output_open(output, task->file, pid, replaces, err);
}

/* Returns the name and the figures of the process's cgroup. Workers share a cgroup, so `groups`
 * caches each by its name; otherwise every worker's agent would read it again. */
static json_t *find_group(json_t *groups, const struct process *process)
{
    struct buffer name = {0};
    fleet_append_group(process, &name);
    if (name.size > 0 && json_object_get(groups, name.data) == NULL) {
        json_t *group = json_object();
        struct memory_limit limit;
        json_put_text(group, "cgroup", name.data);
        if (fleet_read_limit(process, &limit)) {
            json_t *figures = json_put_object(group, "figures");
            json_put_figure(figures, "limit_bytes", limit.limit_bytes);
            json_put_figure(figures, "limit_used_bytes", limit.used_bytes);
        }
        json_object_set_new_nocheck(groups, name.data, group);
    }
    json_t *group = json_object_get(groups, buffer_text(&name));
    buffer_free(&name);
    return group;
}

static json_t *describe(const struct member *member, const json_t *group)
{
    json_t *process = member->figures != NULL ? json_incref(member->figures) : json_object();
    /* The labels that tell one process's series from another's never come from the agent. */
    json_object_del(process, "error");
    json_object_del(process, "program");
    json_object_del(process, "cgroup");
    skipped_put(member->session, process);
    member_put_identity(member, process);
    json_object_set(process, "cgroup", json_object_get(group, "cgroup"));
    if (member->figures == NULL) {
        console_put_error(process, &member->err);
    } else {
        json_object_update(process, json_object_get(group, "figures"));
    }
    return process;
}

static json_t *gather(const struct joint_task *task, struct error *err)
{
    struct round_plan plan = {.timeout_ms = json_get_figure(task->common, "timeout"),
                              .with_resident = true};
    plan.timeout_ms = plan.timeout_ms != FIGURE_UNKNOWN ? plan.timeout_ms : DEFAULT_TIMEOUT_MS;
    member_list members = {0};
    json_t *groups = json_object();
    json_t *group_of = json_array();
    bool ok = members_create(&members, task->sessions, err);
    for (size_t i = 0; ok && i < members.count; i++) {
        json_t *group = find_group(groups, &members.items[i].session->process);
        members.items[i].skips_limit = json_object_get(group, "figures") != NULL;
        ok = json_array_append(group_of, group != NULL ? group : json_null()) == 0 ||
             error_no_memory(err);
    }
    ok = ok && round_run(&members, plan, err);
    json_t *processes = json_array();
    for (size_t i = 0; ok && i < members.count; i++) {
        ok = json_array_append_new(processes,
                                   describe(&members.items[i], json_array_get(group_of, i))) == 0 ||
             error_no_memory(err);
    }
    json_decref(group_of);
    json_decref(groups);
    members_free(&members);
    if (!ok) {
        json_decref(processes);
    }
    return ok ? processes : NULL;
}

static bool write_file(const json_t *processes, struct output *output, struct error *err)
{
    struct buffer text = {0};
    exposition_append(processes, &text);
    struct sink sink = output_sink(output);
    bool ok = (!text.failed || error_no_memory(err)) &&
              sink.write(sink.context, text.data, text.size, err) && output_share(output, err) &&
              output_commit(output, err);
    buffer_free(&text);
    return ok;
}

static bool print_json(json_t *processes, const struct output *output, FILE *stream,
                       struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(processes); i++) {
        json_t *process = json_array_get(processes, i);
        if (output != NULL) {
            json_put_text(process, "file", output->path);
            json_put_figure(process, "file_bytes", output->bytes);
        }
        ok = console_json(stream, process, err);
    }
    return ok;
}

/* Prints no message when the file is written, since a timer runs the command all day. */
static bool deliver(const struct joint_task *task, json_t *processes, struct output *output,
                    struct error *err)
{
    if (output != NULL && !write_file(processes, output, err)) {
        return false;
    }
    if (json_get_flag(task->common, "json")) {
        return print_json(processes, output, streams_beside(task->file), err);
    }
    struct buffer text = {0};
    if (output == NULL) {
        exposition_append(processes, &text);
    }
    return console_text(stdout, &text, err);
}

static bool run(struct joint_task *task, struct error *err)
{
    struct output output;
    if (task->file != NULL && !open_output(task, &output, err)) {
        return false;
    }
    json_t *processes = gather(task, err);
    bool ok =
        processes != NULL && deliver(task, processes, task->file != NULL ? &output : NULL, err);
    if (task->file != NULL) {
        output_close(&output);
    }
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const json_t *error = json_object_get(process, "error");
        task->missed_some = task->missed_some || error != NULL;
        if (error != NULL && !json_get_flag(task->common, "json")) {
            console_notice("%" PRIu64 " is down: %s", json_get_figure(process, "pid"),
                           json_get_text(error, "message"));
        }
    }
    json_decref(processes);
    return ok;
}

const struct view view_metrics = {.run_jointly = run};
