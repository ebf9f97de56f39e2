#include "agent/server/server_thread.h"

#include "agent/runtime/lock.h"
#include "protocol/wire.h"

enum {
    CANCEL_MS = 100
};

typedef HRESULT WINAPI describe_thread(HANDLE thread, const wchar_t *description);

static struct lock lock;
static struct condition started;
static bool is_announced;
static uv_async_t wake;
static bool is_watching;
static bool is_wanted; /* a wake came while there was no loop */
static void (*wake_handler)(void);

bool server_thread_enter(struct error *err)
{
    (void)err;
    /* Since Windows 10, and only for the eyes of a debugger's user. */
    describe_thread *describe = (describe_thread *)(void (*)(void))GetProcAddress(
        GetModuleHandleW(L"kernelbase.dll"), "SetThreadDescription");
    if (describe != NULL) {
        describe(GetCurrentThread(), L"" WIRE_THREAD_NAME);
    }
    return true;
}

static void close_pipes(uv_handle_t *handle, void *context)
{
    (void)context;
    const uv_pipe_t *pipe = (uv_pipe_t *)handle;
    if (handle->type != UV_NAMED_PIPE || uv_is_closing(handle)) {
        return;
    }
    if (pipe->name == NULL) {
        CloseHandle(pipe->handle);
        return;
    }
    for (int i = 0; i < pipe->pipe.serv.pending_instances; i++) {
        CloseHandle(pipe->pipe.serv.accept_reqs[i].pipeHandle);
    }
}

/* The kernel writes to a handle's memory until its requests have ended, which closing brings about.
 */
void server_thread_abandon(uv_loop_t *loop)
{
    server_thread_unwatch();
    uv_walk(loop, close_pipes, NULL);
    Sleep(CANCEL_MS);
    CloseHandle(loop->iocp);
}

/* Handles belong to the whole process, so they cannot be closed wholesale. */
void server_thread_clear(void)
{
}

/* The thread runs with the process's token, whatever becomes of that. */
void server_thread_follow_host(void)
{
}

bool server_thread_explain(int status, const char *what, struct error *err)
{
    char cause[100];
    return error_set(err, status == UV_ENOMEM ? ERROR_NO_MEMORY : ERROR_FAILED, "%s: %s", what,
                     uv_strerror_r(status, cause, sizeof cause));
}

static void on_async(uv_async_t *async)
{
    (void)async;
    wake_handler();
}

int server_thread_watch(uv_loop_t *loop, void (*on_wake)(void))
{
    wake_handler = on_wake;
    int status = uv_async_init(loop, &wake, on_async);
    lock_take(&lock);
    is_watching = status == 0;
    if (is_watching && is_wanted) {
        uv_async_send(&wake);
    }
    lock_give(&lock);
    return status;
}

void server_thread_unwatch(void)
{
    lock_take(&lock);
    is_watching = false;
    lock_give(&lock);
}

void server_thread_rest(uint64_t timeout_ms)
{
    Sleep((DWORD)timeout_ms);
}

bool server_thread_wake(void)
{
    lock_take(&lock);
    is_wanted = !is_watching;
    if (is_watching) {
        uv_async_send(&wake);
    }
    lock_give(&lock);
    return true;
}

void server_thread_expect(void)
{
    is_announced = false;
    is_wanted = false;
}

void server_thread_await(void)
{
    lock_take(&lock);
    while (!is_announced) {
        condition_wait(&started, &lock);
    }
    lock_give(&lock);
}

void server_thread_announce(void)
{
    lock_take(&lock);
    is_announced = true;
    condition_signal(&started);
    lock_give(&lock);
}
