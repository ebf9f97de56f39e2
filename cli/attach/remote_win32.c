#include "cli/attach/remote_win32.h"

#include <psapi.h>
#include <string.h>

#include "cli/attach/library_win32.h"
#include "common/array.h"
#include "common/os/mitigations_win32.h"
#include "common/os/system.h"
#include "common/os/text_win32.h"
#include "protocol/attach.h"

#define AGENT_MODULE L"hpcmd.dll"

enum {
    MAX_MODULES = 8192,
    MAX_EXPORTS = 256
};

HMODULE remote_find_module(HANDLE process, const wchar_t *name)
{
    static HMODULE modules[MAX_MODULES];
    DWORD bytes = 0;
    if (!EnumProcessModules(process, modules, sizeof modules, &bytes)) {
        return NULL;
    }
    for (size_t i = 0; i < min_u64(bytes / sizeof(HMODULE), MAX_MODULES); i++) {
        wchar_t found[MAX_PATH];
        if (GetModuleBaseNameW(process, modules[i], found, MAX_PATH) > 0 &&
            _wcsicmp(found, name) == 0) {
            return modules[i];
        }
    }
    return NULL;
}

bool remote_check(HANDLE process, struct error *err)
{
    DWORD pid = GetProcessId(process);
    BOOL is_32_bit = FALSE;
    if (IsWow64Process(process, &is_32_bit) && is_32_bit) {
        error_set(err, ERROR_UNSUPPORTED, "process %lu is a 32-bit program", pid);
        return error_hint(err, "hpcmd works only with 64-bit programs");
    }
    return mitigations_allow(process, ACT_LOAD, err) &&
           (!mitigations_restrict_images(process) || library_check_origin(pid, err));
}

static bool read_at(HANDLE process, HMODULE module, uint64_t offset, void *data, size_t size)
{
    return ReadProcessMemory(process, (char *)module + offset, data, size, NULL);
}

/* Reads the exports from the process's memory, since its agent may be of another build than
 * ours. */
static void *find_entry(HANDLE process, HMODULE module)
{
    IMAGE_DOS_HEADER start;
    IMAGE_NT_HEADERS64 headers;
    IMAGE_EXPORT_DIRECTORY exports;
    if (!read_at(process, module, 0, &start, sizeof start) ||
        !read_at(process, module, (DWORD)start.e_lfanew, &headers, sizeof headers) ||
        !read_at(process, module,
                 headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress,
                 &exports, sizeof exports)) {
        return NULL;
    }
    for (size_t i = 0; i < min_u64(exports.NumberOfNames, MAX_EXPORTS); i++) {
        char name[sizeof ATTACH_ENTRY];
        DWORD offset = 0;
        WORD index = 0;
        if (read_at(process, module, exports.AddressOfNames + i * sizeof offset, &offset,
                    sizeof offset) &&
            read_at(process, module, offset, name, sizeof name) &&
            memcmp(name, ATTACH_ENTRY, sizeof name) == 0 &&
            read_at(process, module, exports.AddressOfNameOrdinals + i * sizeof index, &index,
                    sizeof index) &&
            read_at(process, module, exports.AddressOfFunctions + index * sizeof offset, &offset,
                    sizeof offset)) {
            return (char *)module + offset;
        }
    }
    return NULL;
}

static bool await_thread(HANDLE process, HANDLE thread, uint64_t deadline_ns, struct error *err)
{
    uint64_t left_ms = clock_ms_until(deadline_ns);
    if (WaitForSingleObject(thread, (DWORD)min_u64(left_ms, INT32_MAX)) == WAIT_OBJECT_0) {
        return true;
    }
    error_set(err, ERROR_TIMEOUT, "process %lu did not load the agent in time",
              GetProcessId(process));
    return error_hint(err, "allow longer with --timeout; a debugger may be holding it, or one of "
                           "its threads the loader's lock");
}

/* Runs `function` on a copy of `argument`, and copies that back. */
static bool call(HANDLE process, void *function, void *argument, size_t size, uint64_t deadline_ns,
                 DWORD *result, struct error *err)
{
    void *copy = VirtualAllocEx(process, NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    HANDLE thread =
        copy != NULL && WriteProcessMemory(process, copy, argument, size, NULL)
            ? CreateRemoteThread(process, NULL, 0, (LPTHREAD_START_ROUTINE)function, copy, 0, NULL)
            : NULL;
    bool ok = thread != NULL ||
              error_windows(err, ERROR_UNREACHABLE, "cannot start a thread in process %lu",
                            GetProcessId(process));
    if (ok && !await_thread(process, thread, deadline_ns, err)) {
        /* The thread may yet run. Ending it, or freeing its argument, would harm the process. */
        CloseHandle(thread);
        return false;
    }
    if (ok && (!GetExitCodeThread(thread, result) ||
               !ReadProcessMemory(process, copy, argument, size, NULL))) {
        ok = error_set(err, ERROR_UNREACHABLE, "process %lu has ended", GetProcessId(process));
    }
    if (thread != NULL) {
        CloseHandle(thread);
    }
    if (copy != NULL) {
        VirtualFreeEx(process, copy, 0, MEM_RELEASE);
    }
    return ok;
}

static HMODULE load_agent(HANDLE process, uint64_t deadline_ns, struct error *err)
{
    /* The system's libraries have one address in all processes of one architecture. */
    HMODULE kernel = GetModuleHandleW(L"kernel32.dll");
    if (remote_find_module(process, L"kernel32.dll") != kernel) {
        error_set(err, ERROR_UNSUPPORTED, "process %lu does not have our kernel32.dll",
                  GetProcessId(process));
        error_hint(err, "it may not have started yet, or be no x64 program");
        return NULL;
    }
    char path[PATH_MAX];
    if (!library_find_dll(path, err)) {
        return NULL;
    }
    wchar_t *wide = text_to_wide(path);
    DWORD ignored = 0;
    bool called = wide != NULL ? call(process, (void *)GetProcAddress(kernel, "LoadLibraryW"), wide,
                                      (wcslen(wide) + 1) * sizeof *wide, deadline_ns, &ignored, err)
                               : error_no_memory(err);
    memory_free(wide);
    HMODULE agent = called ? remote_find_module(process, AGENT_MODULE) : NULL;
    if (called && agent == NULL) {
        error_set(err, ERROR_UNREACHABLE, "process %lu could not load %s", GetProcessId(process),
                  path);
        error_hint(err, "its user must be able to read that file, and no sandbox may forbid it");
    }
    return agent;
}

bool remote_start_agent(HANDLE process, uint32_t idle_ms, uint64_t deadline_ns, struct error *err)
{
    HMODULE agent = remote_find_module(process, AGENT_MODULE);
    agent = agent != NULL ? agent : load_agent(process, deadline_ns, err);
    if (agent == NULL) {
        return false;
    }
    void *entry = find_entry(process, agent);
    if (entry == NULL) {
        return error_set(err, ERROR_UNSUPPORTED, "the hpcmd.dll in process %lu is not an agent",
                         GetProcessId(process));
    }
    struct attach_request request = {.size = sizeof request, .idle_ms = idle_ms};
    DWORD status = 0;
    return call(process, entry, &request, sizeof request, deadline_ns, &status, err) &&
           (status == 0 ||
            error_set(err, ERROR_UNREACHABLE, "the agent did not start in process %lu: %.*s",
                      GetProcessId(process), (int)sizeof request.message, request.message));
}
