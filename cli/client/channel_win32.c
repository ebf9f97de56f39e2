/* `fd` is the handle of a pipe, opened for overlapped transfers. Only 32 bits of a handle count. */
#include "cli/client/channel.h"

#include <windows.h>

#include "common/array.h"

enum {
    /* A request fits into the pipe, so a write waits only for a server that is no agent. */
    WRITE_MS = 2000
};

/* The transfer is over when this returns; ERROR_OPERATION_ABORTED says that the time ran out. */
static bool finish(HANDLE pipe, BOOL started, OVERLAPPED *transfer, uint64_t timeout_ms,
                   DWORD *moved)
{
    if (!started && GetLastError() != ERROR_IO_PENDING) {
        return false;
    }
    if (!started && WaitForSingleObject(transfer->hEvent, (DWORD)min_u64(timeout_ms, INT32_MAX)) !=
                        WAIT_OBJECT_0) {
        CancelIoEx(pipe, transfer);
    }
    return GetOverlappedResult(pipe, transfer, moved, TRUE);
}

static OVERLAPPED new_transfer(void)
{
    static HANDLE done;
    done = done != NULL ? done : CreateEventW(NULL, TRUE, FALSE, NULL);
    return (OVERLAPPED){.hEvent = done};
}

static bool is_readable(HANDLE pipe)
{
    DWORD waiting = 0;
    return !PeekNamedPipe(pipe, NULL, 0, NULL, &waiting, NULL) || waiting > 0;
}

bool channel_wait(int fd, enum channel_way way, uint64_t timeout_ms)
{
    HANDLE pipe = LongToHandle(fd);
    if (way == CHANNEL_OUT || is_readable(pipe)) {
        return true;
    }
    if (timeout_ms == 0) {
        return false;
    }
    /* A read of no bytes ends when there are some, and cancelling it loses none. */
    OVERLAPPED transfer = new_transfer();
    char nothing = 0;
    DWORD moved = 0;
    finish(pipe, ReadFile(pipe, &nothing, 0, NULL, &transfer), &transfer, timeout_ms, &moved);
    return is_readable(pipe);
}

int64_t channel_read(int fd, void *data, size_t size)
{
    HANDLE pipe = LongToHandle(fd);
    if (!is_readable(pipe)) {
        return 0;
    }
    OVERLAPPED transfer = new_transfer();
    DWORD moved = 0;
    BOOL started = ReadFile(pipe, data, (DWORD)min_u64(size, INT32_MAX), NULL, &transfer);
    return finish(pipe, started, &transfer, UINT64_MAX, &moved) ? (int64_t)moved : -1;
}

int64_t channel_write(int fd, const void *data, size_t size)
{
    HANDLE pipe = LongToHandle(fd);
    OVERLAPPED transfer = new_transfer();
    DWORD moved = 0;
    BOOL started = WriteFile(pipe, data, (DWORD)min_u64(size, INT32_MAX), NULL, &transfer);
    return finish(pipe, started, &transfer, WRITE_MS, &moved) ? (int64_t)moved : -1;
}

void channel_close(int fd)
{
    CloseHandle(LongToHandle(fd));
}
