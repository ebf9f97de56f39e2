#include "agent/server/listener.h"

#include <string.h>

#include "agent/runtime/access_win32.h"
#include "agent/runtime/settings.h"
#include "agent/server/libuv_guards.h"
#include "agent/server/server_thread.h"
#include "common/memory.h"
#include "common/os/system.h"
#include "common/text.h"
#include "protocol/pipe_win32.h"

enum {
    REFUSAL_MS = 100,
    RETRY_MS = 100
};

static uv_pipe_t servers[2];
static uv_stream_t *offering;
static listener_callback *callback;
static struct access admitted;
static char address[256];

/* Only the low 32 bits of a handle count. */
static HANDLE handle_of(int fd)
{
    return LongToHandle(fd); /* NOLINT(performance-no-int-to-ptr) */
}

static HANDLE WINAPI create_pipe(const wchar_t *name, DWORD open_mode, DWORD pipe_mode,
                                 DWORD instances, DWORD out_bytes, DWORD in_bytes, DWORD timeout_ms,
                                 SECURITY_ATTRIBUTES *unused)
{
    (void)unused;
    HANDLE pipe =
        CreateNamedPipeW(name, open_mode, pipe_mode | PIPE_REJECT_REMOTE_CLIENTS, instances,
                         out_bytes, in_bytes, timeout_ms, &admitted.attributes);
    DWORD cause = GetLastError();
    DWORD count = 1;
    if ((open_mode & FILE_FLAG_FIRST_PIPE_INSTANCE) == 0) {
        /* libuv tries again at once, and for ever. */
        if (pipe == INVALID_HANDLE_VALUE) {
            Sleep(RETRY_MS);
        }
    } else if (pipe != INVALID_HANDLE_VALUE &&
               GetNamedPipeHandleStateW(pipe, NULL, &count, NULL, NULL, NULL, 0) && count > 1) {
        /* Wine 8 ignores that flag. */
        CloseHandle(pipe);
        pipe = INVALID_HANDLE_VALUE;
        cause = ERROR_ACCESS_DENIED;
    }
    SetLastError(cause);
    return pipe;
}

/* What libuv calls, since it would let everyone read, from any machine. */
/* NOLINTNEXTLINE(readability-identifier-naming) */
__typeof__(CreateNamedPipeW) *const libuv_CreateNamedPipeW = create_pipe;

const char *listener_address(void)
{
    return address;
}

/* The client's token tells who it is, so there is no key. */
bool listener_is_key(const char *key)
{
    (void)key;
    return false;
}

bool listener_admits_sender(int fd)
{
    HANDLE token = NULL;
    if (!ImpersonateNamedPipeClient(handle_of(fd))) {
        return false;
    }
    bool is_known = OpenThreadToken(GetCurrentThread(), TOKEN_QUERY, TRUE, &token);
    bool is_self_again = RevertToSelf();
    bool is_admitted = is_known && is_self_again && access_admits(&admitted, token);
    if (is_known) {
        CloseHandle(token);
    }
    return is_admitted;
}

bool listener_peer_has_left(int fd)
{
    return !PeekNamedPipe(handle_of(fd), NULL, 0, NULL, NULL, NULL);
}

uv_pid_t listener_peer_pid(int fd)
{
    ULONG pid = 0;
    GetNamedPipeClientProcessId(handle_of(fd), &pid);
    return (uv_pid_t)pid;
}

void listener_refuse(int fd, enum refusal refusal)
{
    static const char *const lines[] = {
        [REFUSAL_PERMISSION] =
            REFUSAL("permission_denied", "the agent admits only administrators and its own user",
                    "run hpcmd as an administrator"),
        [REFUSAL_BUSY] =
            REFUSAL("busy", "the agent has too many connections", "try again in a moment"),
        [REFUSAL_NO_MEMORY] =
            REFUSAL("no_memory", "the agent is out of memory", "raise the limit of the job"),
    };
    HANDLE written = CreateEventW(NULL, TRUE, FALSE, NULL);
    if (written == NULL) {
        return;
    }
    /* The low bit keeps the completion from libuv's port. */
    OVERLAPPED write = {.hEvent = (char *)written + 1};
    if (!WriteFile(handle_of(fd), lines[refusal], (DWORD)strlen(lines[refusal]), NULL, &write) &&
        GetLastError() == ERROR_IO_PENDING && WaitForSingleObject(written, REFUSAL_MS) != 0) {
        CancelIoEx(handle_of(fd), &write);
        WaitForSingleObject(written, INFINITE);
    }
    CloseHandle(written);
}

bool listener_hand_over(int fd, uv_pipe_t *pipe)
{
    (void)fd;
    return uv_accept(offering, (uv_stream_t *)pipe) == 0;
}

static void on_dropped(uv_handle_t *handle)
{
    memory_free(handle);
}

/* libuv makes the pipe's next instance only once this one is accepted. */
void listener_drop(int fd)
{
    uv_pipe_t *pipe = memory_alloc(sizeof *pipe);
    if (pipe == NULL) {
        libuv_abort();
    }
    uv_pipe_init(offering->loop, pipe, 0);
    listener_hand_over(fd, pipe);
    uv_close((uv_handle_t *)pipe, on_dropped);
}

static void on_connection(uv_stream_t *server, int status)
{
    const uv_pipe_accept_t *pending = ((uv_pipe_t *)server)->pipe.serv.pending_accepts;
    if (status == 0 && pending != NULL) {
        offering = server;
        /* The pipe's access list has let it in; listener_admits_sender() checks once more. */
        callback(server->loop, HandleToLong(pending->pipeHandle), ADMIT);
    }
}

bool listener_prepare(struct error *err)
{
    return access_describe(&admitted, err);
}

static bool listen_on(uv_pipe_t *server, const char *name, struct error *err)
{
    /* libuv asks for the first instance, so a pipe that someone else has made is never joined. */
    int status = uv_pipe_bind(server, name);
    status = status != 0 ? status : uv_listen((uv_stream_t *)server, 0, on_connection);
    if (status == 0) {
        snprintf(address, sizeof address, "%s", name);
        return true;
    }
    if (status == UV_EADDRINUSE) {
        error_set(err, ERROR_BUSY, "another program has made the pipe %s", name);
        return error_hint(err, "do not trust what answers there");
    }
    server_thread_explain(status, name, err);
    return error_set(err, err->code, "cannot listen on %s", err->message);
}

static bool listen_on_chosen_name(struct error *err)
{
    char name[sizeof address];
    if (!settings_expand(settings.socket, name, sizeof name) ||
        !text_starts_with(name, "\\\\.\\pipe\\")) {
        return error_set(err, ERROR_USAGE, "on Windows, option 'socket' is \\\\.\\pipe\\NAME");
    }
    return listen_on(&servers[1], name, err) || error_set(err, ERROR_USAGE, "%s", err->message);
}

bool listener_open(uv_loop_t *loop, listener_callback *on_client, struct error *warning,
                   struct error *err)
{
    char name[sizeof address];
    callback = on_client;
    snprintf(name, sizeof name, WIRE_PIPE_PREFIX "%d", system_process_id());
    uv_pipe_init(loop, &servers[0], 0);
    uv_pipe_init(loop, &servers[1], 0);
    settings_open_socket = listen_on_chosen_name;
    if (!listen_on(&servers[0], name, err)) {
        return false;
    }
    settings_socket_is_open = settings.socket[0] != '\0' && listen_on_chosen_name(warning);
    return true;
}

/* A pipe's name goes with its last handle. */
void listener_unlink(void)
{
}
