#include "agent/startup.h"

#include <stdio.h>
#include <string.h>
#include <uv.h>

#include "agent/dispatch/call.h"
#include "agent/runtime/files.h"
#include "agent/runtime/settings.h"
#include "common/os/system.h"
#include "common/text.h"

static void *allocate_zeroed(size_t count, size_t size)
{
    size_t bytes = 0;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : memory_alloc(bytes);
}

void startup_prepare_libraries(void)
{
    json_set_alloc_funcs(memory_alloc, memory_free);
    /* Left to itself, jansson would open /dev/urandom in the host's descriptor table. */
    json_object_seed((clock_now_ns() ^ (uintptr_t)&settings) | 1);
    uv_replace_allocator(memory_alloc, memory_resize, allocate_zeroed, memory_free);
}

/* The profile starts as a command, so that it takes its turn with the others. */
static bool start_due_profile(struct error *err)
{
    if (!settings.profile_is_due) {
        return true;
    }
    settings.profile_is_due = false;
    json_t *params = json_pack("{s:I}", "interval", (json_int_t)settings.profile_interval);
    json_t *result =
        call_run("profile_start", params, (struct call_origin){.source = SOURCE_COMMAND}, err);
    json_decref(result);
    json_decref(params);
    return result != NULL || error_set(err, ERROR_USAGE, "option 'profile': %s", err->message);
}

bool startup_with_options(const char *options,
                          bool (*start_threads)(struct error *warning, struct error *err),
                          struct error *err)
{
    bool ok = settings_apply(options, err);
    struct error later;
    ok = start_due_profile(ok ? err : &later) && ok;
    struct error warning;
    struct error failure;
    bool started = start_threads(&warning, &failure);
    if (ok && (!started || warning.message[0] != '\0')) {
        *err = started ? warning : failure;
        ok = false;
    }
    return ok;
}

void startup_report_bad_option(const struct error *err)
{
    if (settings_log("HPCMD_OPTIONS: %s", err->message)) {
        return;
    }
    struct buffer line = {0};
    buffer_printf(&line, "hpcmd: HPCMD_OPTIONS: ");
    text_append_printable(&line, err->message, strlen(err->message));
    buffer_printf(&line, "%s%s\n", err->hint[0] != '\0' ? "; " : "", err->hint);
    files_complain(&line);
    buffer_free(&line);
}

void startup_refuse_attach(struct attach_request *request, const struct error *err)
{
    snprintf(request->message, sizeof request->message, "%.300s%s%.190s", err->message,
             err->hint[0] != '\0' ? "; " : "", err->hint);
}

bool startup_fail_left_behind(struct error *err)
{
    error_set(err, ERROR_BUSY, "a thread of the agent's is held up, and has not ended");
    return error_hint(err, "it takes no more work, and ends when it can");
}
