#include "cli/client/process_win32.h"

#include <string.h>

#include "common/os/text_win32.h"

#include <psapi.h>
#include <winternl.h>

#include "common/text.h"
#include "common/units.h"

enum {
    INITIAL_PIDS = 1024
};

static int compare_pids(const void *left, const void *right)
{
    return compare_u64(*(const DWORD *)left, *(const DWORD *)right);
}

bool process_list(pid_list *pids, struct error *err)
{
    _Static_assert(sizeof(pid_t) == sizeof(DWORD), "the list is filled in place");
    for (size_t room = INITIAL_PIDS;; room *= 2) {
        DWORD bytes = 0;
        if (!ARRAY_RESERVE(pids, room)) {
            return error_no_memory(err);
        }
        if (!EnumProcesses((DWORD *)pids->items, (DWORD)(room * sizeof(DWORD)), &bytes)) {
            return error_windows(err, ERROR_FAILED, "cannot list the processes");
        }
        pids->count = bytes / sizeof(DWORD);
        if (pids->count < room) {
            ARRAY_SORT(pids, compare_pids);
            return true;
        }
    }
}

static bool read_basics(HANDLE handle, PROCESS_BASIC_INFORMATION *basics)
{
    return NtQueryInformationProcess(handle, ProcessBasicInformation, basics, sizeof *basics,
                                     NULL) >= 0;
}

pid_t process_parent_pid(void)
{
    PROCESS_BASIC_INFORMATION basics;
    return read_basics(GetCurrentProcess(), &basics) ? (pid_t)basics.InheritedFromUniqueProcessId
                                                     : 0;
}

static void read_process(HANDLE handle, struct process *process)
{
    FILETIME start;
    FILETIME unused;
    if (GetProcessTimes(handle, &start, &unused, &unused, &unused)) {
        process->start_time = (uint64_t)start.dwHighDateTime << 32 | start.dwLowDateTime;
    }
    PROCESS_MEMORY_COUNTERS memory;
    if (GetProcessMemoryInfo(handle, &memory, sizeof memory)) {
        process->rss_bytes = memory.WorkingSetSize;
    }
    /* The object stays for as long as anyone has a handle of it. */
    process->state = WaitForSingleObject(handle, 0) == WAIT_OBJECT_0 ? 'Z' : 'R';
}

bool process_find(pid_t pid, struct process *process, struct error *err)
{
    *process = (struct process){.pid = pid,
                                .inner_pid = pid,
                                .state = 'R',
                                .rss_bytes = FIGURE_UNKNOWN,
                                .threads = FIGURE_UNKNOWN};
    HANDLE handle = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | SYNCHRONIZE, FALSE, (DWORD)pid);
    /* Windows ignores the lowest two bits of a pid, so a mistyped one could name a neighbour. */
    bool found = handle != NULL ? GetProcessId(handle) == (DWORD)pid
                                : GetLastError() == ERROR_ACCESS_DENIED && pid % 4 == 0;
    if (handle != NULL) {
        read_process(handle, process);
        CloseHandle(handle);
    }
    if (!found) {
        error_set(err, ERROR_UNREACHABLE, "there is no process %d", pid);
        return error_hint(err, "hpcmd -l lists the processes whose agent listens");
    }
    return true;
}

bool process_is_alive(const struct process *process)
{
    struct process now;
    struct error ignored;
    return process_find(process->pid, &now, &ignored) && now.start_time == process->start_time &&
           now.state != 'Z';
}

bool process_check_running(const struct process *process, struct error *err)
{
    return process->state != 'Z' ||
           error_set(err, ERROR_UNREACHABLE, "process %d has ended", process->pid);
}

static char *read_command_line(pid_t pid)
{
    static wchar_t line[USHRT_MAX / sizeof(wchar_t) + 1];
    HANDLE handle =
        OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ, FALSE, (DWORD)pid);
    if (handle == NULL) {
        return NULL;
    }
    PROCESS_BASIC_INFORMATION basics;
    PEB block;
    RTL_USER_PROCESS_PARAMETERS parameters;
    bool ok =
        read_basics(handle, &basics) &&
        ReadProcessMemory(handle, basics.PebBaseAddress, &block, sizeof block, NULL) &&
        ReadProcessMemory(handle, block.ProcessParameters, &parameters, sizeof parameters, NULL) &&
        parameters.CommandLine.Length > 0 &&
        ReadProcessMemory(handle, parameters.CommandLine.Buffer, line,
                          parameters.CommandLine.Length, NULL);
    CloseHandle(handle);
    line[ok ? parameters.CommandLine.Length / sizeof(wchar_t) : 0] = L'\0';
    return ok ? text_from_wide(line) : NULL;
}

void process_append_name(const struct process *process, struct buffer *out)
{
    wchar_t wide[PATH_MAX];
    DWORD length = COUNT_OF(wide);
    HANDLE handle = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, (DWORD)process->pid);
    if (handle == NULL) {
        return;
    }
    char *path = QueryFullProcessImageNameW(handle, 0, wide, &length) ? text_from_wide(wide) : NULL;
    CloseHandle(handle);
    if (path != NULL) {
        text_append_printable(out, text_base_name(path), strlen(text_base_name(path)));
    }
    memory_free(path);
}

void process_append_command(const struct process *process, struct buffer *out)
{
    char *line = read_command_line(process->pid);
    if (line != NULL) {
        const char *trimmed = text_trim(line);
        text_append_printable(out, trimmed, strlen(trimmed));
    } else {
        buffer_printf(out, "[");
        process_append_name(process, out);
        buffer_printf(out, "]");
    }
    memory_free(line);
}
