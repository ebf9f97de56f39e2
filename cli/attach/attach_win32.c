#include "cli/attach/attach.h"

#include <stdlib.h>

#include "cli/attach/remote_win32.h"
#include "cli/client/endpoint.h"
#include "common/os/system.h"
#include "common/os/text_win32.h"

#include <winternl.h>

enum {
    ATTACH_MS = 30 * 1000,
    STARTING_MS = 1000,
    STARTING_STEP_MS = 10,
    PROTECTION_INFORMATION = 61
};

/* An elevated administrator has this privilege, switched off. It opens other users' processes. */
static void use_debug_privilege(void)
{
    HANDLE token = NULL;
    TOKEN_PRIVILEGES wanted = {1, {{.Attributes = SE_PRIVILEGE_ENABLED}}};
    if (LookupPrivilegeValueW(NULL, SE_DEBUG_NAME, &wanted.Privileges[0].Luid) &&
        OpenProcessToken(GetCurrentProcess(), TOKEN_ADJUST_PRIVILEGES, &token)) {
        AdjustTokenPrivileges(token, FALSE, &wanted, 0, NULL, NULL);
        CloseHandle(token);
    }
}

static bool is_protected(pid_t pid)
{
    UCHAR level = 0;
    HANDLE handle = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)pid);
    if (handle != NULL) {
        NtQueryInformationProcess(handle, (PROCESSINFOCLASS)PROTECTION_INFORMATION, &level,
                                  sizeof level, NULL);
        CloseHandle(handle);
    }
    return level != 0;
}

static void explain_refusal(pid_t pid, struct error *err)
{
    if (GetLastError() != ERROR_ACCESS_DENIED) {
        error_windows(err, ERROR_UNREACHABLE, "cannot open process %d", pid);
    } else if (is_protected(pid)) {
        error_set(err, ERROR_PERMISSION, "process %d is protected", pid);
        error_hint(err, "Windows lets nobody attach to it, not even an administrator");
    } else {
        error_set(err, ERROR_PERMISSION,
                  "access to process %d is denied: it is another user's, elevated, or guarded",
                  pid);
        error_hint(err, "run hpcmd as that user, or from an elevated prompt");
    }
}

/* If a critical process ends, Windows stops. */
static bool is_critical(HANDLE handle)
{
    ULONG critical = 0;
    NtQueryInformationProcess(handle, ProcessBreakOnTermination, &critical, sizeof critical, NULL);
    return critical != 0;
}

static bool check_target(const struct process *process, HANDLE handle, struct error *err)
{
    /* While we hold the handle, no other process can get the pid. */
    if (process->start_time != 0 && !process_is_alive(process)) {
        return error_set(err, ERROR_UNREACHABLE, "process %d has ended", process->pid);
    }
    if (is_critical(handle)) {
        return error_set(err, ERROR_PERMISSION,
                         "process %d is critical to Windows, so hpcmd leaves it alone",
                         process->pid);
    }
    return remote_check(handle, err);
}

/* Returns NULL if the process cannot be opened or must be left alone. */
static HANDLE open_target(const struct process *process, struct error *err)
{
    HANDLE handle = OpenProcess(REMOTE_RIGHTS, FALSE, (DWORD)process->pid);
    if (handle == NULL && GetLastError() == ERROR_ACCESS_DENIED) {
        use_debug_privilege();
        handle = OpenProcess(REMOTE_RIGHTS, FALSE, (DWORD)process->pid);
    }
    if (handle == NULL) {
        explain_refusal(process->pid, err);
        return NULL;
    }
    if (!check_target(process, handle, err)) {
        CloseHandle(handle);
        return NULL;
    }
    return handle;
}

/* The first thread to run initialises the process, and that must not be ours. */
static void wait_for_start(HANDLE handle)
{
    uint64_t deadline_ns = clock_after_ms(STARTING_MS);
    while (remote_find_module(handle, L"kernel32.dll") == NULL && clock_now_ns() < deadline_ns) {
        Sleep(STARTING_STEP_MS);
    }
}

enum attach_result attach_agent(const struct process *process, bool force, uint64_t deadline_ns,
                                struct error *err)
{
    (void)force;
    HANDLE handle = open_target(process, err);
    if (handle == NULL) {
        return ATTACH_FAILED;
    }
    wait_for_start(handle);
    enum attach_result result = ATTACH_FOUND;
    if (!endpoint_is_listening(process)) {
        deadline_ns = deadline_ns != 0 ? deadline_ns : clock_after_ms(ATTACH_MS);
        result = remote_start_agent(handle, attach_idle_ms(), deadline_ns, err) ? ATTACH_LOADED
                                                                                : ATTACH_FAILED;
    }
    CloseHandle(handle);
    return result;
}

enum attach_access attach_find_access(const struct process *process, const char **allocator)
{
    struct error ignored;
    HANDLE handle = open_target(process, &ignored);
    if (handle == NULL) {
        return ACCESS_NONE;
    }
    bool ok = remote_find_module(handle, L"kernel32.dll") == GetModuleHandleW(L"kernel32.dll");
    *allocator = "windows";
    CloseHandle(handle);
    return ok ? ACCESS_ATTACH : ACCESS_NONE;
}
