#include "cli/client/endpoint.h"

#include <string.h>

#include "common/os/system.h"
#include "common/os/text_win32.h"
#include "protocol/pipe_win32.h"

#define PIPE_FOLDER "\\\\.\\pipe\\"

enum {
    BUSY_WAIT_MS = 2000,
    BUSY_STEP_MS = 50
};

/* The server may learn who we are, but cannot act as us. */
static HANDLE open_pipe(const wchar_t *name, uint64_t patience_ms)
{
    uint64_t deadline_ns = clock_after_ms(patience_ms);
    for (;;) {
        HANDLE pipe = CreateFileW(
            name, GENERIC_READ | GENERIC_WRITE, 0, NULL, OPEN_EXISTING,
            FILE_FLAG_OVERLAPPED | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION, NULL);
        DWORD cause = GetLastError();
        if (pipe != INVALID_HANDLE_VALUE || cause != ERROR_PIPE_BUSY ||
            clock_now_ns() >= deadline_ns) {
            SetLastError(cause);
            return pipe;
        }
        WaitNamedPipeW(name, BUSY_STEP_MS);
    }
}

static enum endpoint_status explain(const char *address, DWORD cause, struct error *err)
{
    SetLastError(cause);
    if (cause == ERROR_PIPE_BUSY) {
        error_set(err, ERROR_BUSY, "the agent at %s is not accepting connections", address);
        error_hint(err, "try again in a moment");
    } else if (cause == ERROR_ACCESS_DENIED) {
        error_windows(err, ERROR_PERMISSION, "cannot connect to %s", address);
        error_hint(err, "run hpcmd as the process's user, or from an elevated prompt");
    } else {
        error_windows(err, ERROR_UNREACHABLE, "cannot connect to %s", address);
    }
    return cause == ERROR_FILE_NOT_FOUND ? ENDPOINT_ABSENT : ENDPOINT_FAILED;
}

/* Sets endpoint->fd, and `server` to the pid that the system gives for the other end. */
static enum endpoint_status connect_to(const char *address, uint64_t patience_ms,
                                       struct endpoint *endpoint, ULONG *server, struct error *err)
{
    wchar_t *name = text_to_wide(address);
    HANDLE pipe = name != NULL ? open_pipe(name, patience_ms) : INVALID_HANDLE_VALUE;
    bool ok = pipe != INVALID_HANDLE_VALUE && GetNamedPipeServerProcessId(pipe, server);
    DWORD cause = name != NULL ? GetLastError() : ERROR_OUTOFMEMORY;
    memory_free(name);
    if (!ok && pipe != INVALID_HANDLE_VALUE) {
        CloseHandle(pipe);
    }
    endpoint->fd = ok ? HandleToLong(pipe) : -1;
    return ok ? ENDPOINT_FOUND : explain(address, cause, err);
}

enum endpoint_status endpoint_find(const struct process *process, struct endpoint_cache *cache,
                                   struct endpoint *endpoint, struct error *err)
{
    *endpoint = (struct endpoint){.fd = -1, .pid = process->pid};
    snprintf(endpoint->address, sizeof endpoint->address, WIRE_PIPE_PREFIX "%d", process->pid);
    ULONG server = 0;
    enum endpoint_status status =
        connect_to(endpoint->address, cache != NULL ? 0 : BUSY_WAIT_MS, endpoint, &server, err);
    if (status != ENDPOINT_FOUND || server == (ULONG)process->pid) {
        return status;
    }
    CloseHandle(LongToHandle(endpoint->fd));
    endpoint->fd = -1;
    error_set(err, ERROR_PERMISSION, "%s belongs to process %lu, not to process %d",
              endpoint->address, server, process->pid);
    error_hint(err, "nothing was sent to it; find out what process %lu is", server);
    return ENDPOINT_FAILED;
}

bool endpoint_is_path(const char *target)
{
    return _strnicmp(target, PIPE_FOLDER, strlen(PIPE_FOLDER)) == 0;
}

bool endpoint_open_path(const char *path, struct endpoint *endpoint, struct error *err)
{
    *endpoint = (struct endpoint){.fd = -1};
    snprintf(endpoint->address, sizeof endpoint->address, "%s", path);
    ULONG server = 0;
    bool ok = connect_to(path, BUSY_WAIT_MS, endpoint, &server, err) == ENDPOINT_FOUND;
    endpoint->pid = (pid_t)server;
    return ok;
}

/* The agent asks the pipe for our token, so there is no key. */
bool endpoint_read_key(const struct endpoint *endpoint, char key[WIRE_KEY_DIGITS + 1])
{
    (void)endpoint;
    key[0] = '\0';
    return false;
}
