#include <string.h>

#include "agent/dispatch/call.h"
#include "agent/dispatch/handler.h"
#include "agent/history/history.h"
#include "agent/history/reading.h"
#include "agent/runtime/folder.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/settings.h"
#include "agent/track/sampler.h"
#include "common/allocators/walker.h"
#include "common/os/limit.h"

static void put_unless_off(json_t *result, const char *key, uint64_t value)
{
    json_put_figure(result, key, value != 0 ? value : FIGURE_UNKNOWN);
}

static void put_path(json_t *result, const char *key, const char *path)
{
    if (path != NULL && path[0] != '\0') {
        json_put_text(result, key, path);
    }
}

/* A host may have dropped its rights or changed its root since the options were checked. */
static void put_obstacles(json_t *result)
{
    const struct allocator *allocator = allocator_active();
    struct error err;
    if (settings_have_job() && reading_usage().rss_bytes == FIGURE_UNKNOWN) {
        json_put_note(result, "the jobs cannot see the process's RSS, as in a root without /proc");
    }
    if (settings.trim_interval_ms != 0 && allocator->trim_note != NULL &&
        allocator->trim_note() != NULL) {
        json_put_note(result, "%s", allocator->trim_note());
    }
    if (settings.dump_at_bytes == 0 && settings.dump_at_percent == 0) {
        return;
    }
    if (!folder_check(settings_dump_dir(), &err)) {
        json_put_note(result, "a crossing would leave no evidence: %s", err.message);
    } else if (allocator->walk == NULL && walker_named(allocator->name) == NULL &&
               sampler_state() == NULL) {
        json_put_note(result, "on %s, evidence has a heap dump only with the option profile",
                      allocator->name);
    }
}

static void put_settings(json_t *result)
{
    put_unless_off(result, "timeline_ms", settings.timeline_ms);
    put_unless_off(result, "trim_interval_ms", settings.trim_interval_ms);
    put_unless_off(result, "dump_at_percent", settings.dump_at_percent);
    uint64_t threshold = settings_dump_threshold(limit_read().limit_bytes);
    json_put_figure(result, "dump_at_bytes", threshold);
    if (settings.dump_at_percent != 0 && threshold == FIGURE_UNKNOWN) {
        json_put_note(
            result,
            "the process has no memory limit, so dump_at waits for one; give it a size instead");
    }
    put_path(result, "dump_dir", settings_dump_dir());
    json_put_figure(result, "dump_keep", settings.dump_keep);
    json_put_figure(result, "dump_max_bytes", settings.dump_max_bytes);
    json_put_flag(result, "children", settings.children);
    if (sampler_state() != NULL) {
        json_put_figure(result, "profile_bytes", sampler_state()->options.interval);
    }
    put_path(result, "log", settings.log);
    if (settings_socket_is_open) {
        put_path(result, "socket", settings.socket);
    } else if (settings.socket[0] != '\0') {
        json_put_note(
            result,
            "the agent does not listen on %s; set the option socket again to retry, or to see why",
            settings.socket);
    }
    put_path(result, "last_evidence", history.last_evidence);
    if (history.evidence_failure != NULL) {
        json_put_note(result, "the last crossing left no evidence: %s", history.evidence_failure);
    }
    put_obstacles(result);
    history_put_counters(result);
}

/* Asking for what already holds is no error, so that a script can repeat itself. */
static bool change_profile(struct error *err)
{
    const struct sampler_state *state = sampler_state();
    if (settings.profile ? state != NULL && state->options.interval == settings.profile_interval
                         : state == NULL) {
        return true;
    }
    json_t *params = settings.profile
                         ? json_pack("{s:I}", "interval", (json_int_t)settings.profile_interval)
                         : NULL;
    json_t *result =
        call_run(settings.profile ? "profile_start" : "profile_stop", params,
                 (struct call_origin){.source = SOURCE_COMMAND, .is_nested = true}, err);
    json_decref(params);
    json_decref(result);
    return result != NULL;
}

static bool check_trim(const struct settings *before, struct error *err)
{
    const struct allocator *allocator = allocator_active();
    return settings.trim_interval_ms == before->trim_interval_ms ||
           settings.trim_interval_ms == 0 || allocator->trim != NULL ||
           allocator_unsupported(allocator, "trim", err);
}

static bool check_log(const struct settings *before, struct error *err)
{
    return strcmp(settings.log, before->log) == 0 || settings.log[0] == '\0' ||
           settings_log("logging to this file") ||
           error_errno(err, ERROR_USAGE, "option 'log': cannot append to %.300s", settings.log);
}

/* A new socket and a change of the profile cannot be undone, so one command may make only one. */
static bool change_socket(const json_t *params, const struct settings *before, struct error *err)
{
    bool is_met = settings_socket_is_open ? strcmp(settings.socket, before->socket) == 0
                                          : settings.socket[0] == '\0';
    if (json_object_get(params, "socket") == NULL || is_met) {
        return true;
    }
    if (json_object_get(params, "profile") != NULL) {
        return error_set(err, ERROR_USAGE, "set socket and profile in two commands");
    }
    if (settings_socket_is_open) {
        return error_set(err, ERROR_USAGE, "the agent's socket is %s, and cannot be moved",
                         before->socket);
    }
    settings_socket_is_open = settings_open_socket(err);
    return settings_socket_is_open;
}

static bool change(const json_t *params, struct error *err)
{
    if (!guest_is(GUEST_SERVER)) {
        return error_set(err, ERROR_USAGE,
                         "an application changes its agent's options with hpcmd_start()");
    }
    struct settings before = settings;
    bool ok = settings_change(params, err) && check_trim(&before, err) && check_log(&before, err) &&
              change_socket(params, &before, err) &&
              (json_object_get(params, "profile") == NULL || change_profile(err));
    settings.profile_is_due = false;
    if (!ok) {
        settings = before;
    }
    return ok;
}

static bool run(const json_t *params, json_t *result, struct error *err)
{
    if (json_object_size(params) > 0 && !change(params, err)) {
        return false;
    }
    put_settings(result);
    return true;
}

const struct handler handler_set = {.run = run};
