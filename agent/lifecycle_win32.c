#include "agent/lifecycle.h"

#include <stdatomic.h>

#include "agent/dispatch/custom.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/lock.h"
#include "agent/runtime/nt_win32.h"
#include "agent/runtime/settings.h"
#include "agent/server/server.h"
#include "agent/startup.h"
#include "common/memory.h"
#include "common/os/text_win32.h"

static struct lock lock;
/* Apart from `lock`, which is held while a thread starts: a DLL may register its commands under
 * the loader's lock, and that thread waits for it. */
static struct lock runner_lock;
static uint64_t idle_ms;
static atomic_bool is_first_start_due;

static void stop_runner(void)
{
    lock_take(&runner_lock);
    custom_stop_runner();
    lock_give(&runner_lock);
}

/* Under the lock. */
static bool start_threads(struct error *warning, struct error *err)
{
    warning->message[0] = '\0';
    if (!server_is_listening() && !server_start(idle_ms, warning, err)) {
        stop_runner();
        settings_log("not started: %s", err->message);
        return false;
    }
    struct error failure;
    lock_take(&runner_lock);
    if (!custom_start_runner(&failure)) {
        *warning = failure;
        settings_log("the application's commands cannot run: %s", failure.message);
    }
    lock_give(&runner_lock);
    return true;
}

static void stop_threads(void)
{
    server_stop();
    stop_runner();
}

static bool start_permanently(const char *options, struct error *err)
{
    if (options[0] == '\0' && server_is_listening() && idle_ms == 0) {
        return true;
    }
    stop_threads();
    if (guest_tid(GUEST_SERVER) != 0) {
        return startup_fail_left_behind(err);
    }
    idle_ms = 0;
    if (!startup_with_options(options, start_threads, err)) {
        return false;
    }
    return !settings.children ||
           error_set(err, ERROR_USAGE, "option 'children' is about fork(), which Windows lacks");
}

static char *read_options(void)
{
    DWORD count = GetEnvironmentVariableW(L"HPCMD_OPTIONS", NULL, 0) + 1;
    wchar_t *wide = memory_alloc(count * sizeof *wide);
    if (wide == NULL) {
        return NULL;
    }
    GetEnvironmentVariableW(L"HPCMD_OPTIONS", wide, count);
    char *options = text_from_wide(wide);
    memory_free(wide);
    return options;
}

/* Under the lock. Returns whether the agent listens. */
static bool start_from_environment(struct error *err)
{
    char *options = read_options();
    if (options == NULL) {
        return error_no_memory(err);
    }
    if (!start_permanently(options, err) && err->code == ERROR_USAGE) {
        startup_report_bad_option(err);
    }
    memory_free(options);
    return server_is_listening();
}

static BOOL WINAPI prepare_once(INIT_ONCE *once, void *parameter, void **context)
{
    (void)once;
    (void)parameter;
    (void)context;
    startup_prepare_libraries();
    return TRUE;
}

/* While the process exits, its other threads are gone, and may have left our locks held. */
static bool can_start_threads(void)
{
    return !RtlDllShutdownInProgress() && !nt_holds_loader_lock();
}

void lifecycle_prepare(void)
{
    static INIT_ONCE once;
    InitOnceExecuteOnce(&once, prepare_once, NULL, NULL);
    if (is_first_start_due && can_start_threads() && !guest_is_current()) {
        struct error ignored;
        lock_take(&lock);
        if (is_first_start_due) {
            start_from_environment(&ignored);
        }
        is_first_start_due = false;
        lock_give(&lock);
    }
}

static bool may_stop_threads(struct error *err)
{
    if (!can_start_threads()) {
        error_set(err, ERROR_USAGE, "the agent cannot start or stop under the loader's lock");
        return error_hint(err, "call it from neither DllMain() nor a DLL's static constructor");
    }
    return !guest_is_current() ||
           error_set(err, ERROR_USAGE, "a command cannot start or stop the agent that runs it");
}

bool lifecycle_start(const char *options, struct error *err)
{
    if (!may_stop_threads(err)) {
        return false;
    }
    lock_take(&lock);
    bool ok = start_permanently(options, err);
    lock_give(&lock);
    return ok;
}

bool lifecycle_stop(struct error *err)
{
    if (RtlDllShutdownInProgress()) {
        return true;
    }
    if (!may_stop_threads(err)) {
        return false;
    }
    lock_take(&lock);
    stop_threads();
    bool ok = guest_are_all_gone() || startup_fail_left_behind(err);
    lock_give(&lock);
    return ok;
}

bool lifecycle_register(const char *name, const char *summary, hpcmd_command_fn *run, void *context,
                        struct error *err)
{
    if (guest_is_current()) {
        return error_set(err, ERROR_USAGE, "a command cannot register another");
    }
    /* The holder of `runner_lock` may be waiting for the runner to end, which needs the loader's
     * lock. */
    if (can_start_threads()) {
        lock_take(&runner_lock);
    } else if (!lock_try(&runner_lock)) {
        return error_set(err, ERROR_BUSY, "the agent is being started or stopped; try again");
    }
    bool ok = custom_register(name, summary, run, context, err) &&
              (!server_is_listening() || custom_start_runner(err));
    lock_give(&runner_lock);
    return ok;
}

/* An idle time of 0 is for a program that is being launched with the agent. */
int hpcmd_attach(struct attach_request *request)
{
    struct error warning;
    struct error err;
    lifecycle_prepare();
    lock_take(&lock);
    bool ok = server_is_listening();
    if (!ok) {
        idle_ms = request->idle_ms;
        ok = idle_ms == 0 ? start_from_environment(&err) : start_threads(&warning, &err);
    }
    lock_give(&lock);
    if (!ok) {
        startup_refuse_attach(request, &err);
    }
    return ok ? 0 : -1;
}

static DWORD WINAPI start_after_loading(void *unused)
{
    (void)unused;
    lifecycle_prepare();
    return 0;
}

/* The CLI loads the agent on a thread that runs nothing else, and then calls hpcmd_attach(). */
static bool is_being_injected(void)
{
    return nt_thread_start(GetCurrentThread()) ==
           (uintptr_t)GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "LoadLibraryW");
}

/* Under the loader's lock, so it only leaves a thread that runs once that is released. */
/* NOLINTNEXTLINE(readability-identifier-naming) */
BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *is_at_start_or_exit)
{
    if (reason != DLL_PROCESS_ATTACH) {
        return TRUE;
    }
    /* A FreeLibrary() must not unmap code that a thread runs or a hook leads to. */
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (const wchar_t *)module, &module);
    is_first_start_due = is_at_start_or_exit != NULL || !is_being_injected();
    HANDLE starter =
        is_first_start_due ? CreateThread(NULL, 0, start_after_loading, NULL, 0, NULL) : NULL;
    if (starter != NULL) {
        CloseHandle(starter);
    }
    return TRUE;
}
