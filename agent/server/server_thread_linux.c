#include "agent/server/server_thread.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "agent/allocators/errand.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/patience.h"
#include "common/os/cpu.h"
#include "common/os/system.h"

enum {
    START_PATIENCE_MS = 10000,
    POLL_MS = 50
};

static uv_poll_t wake;
static void (*wake_handler)(void);
static _Atomic uint32_t has_started;

bool server_thread_enter(struct error *err)
{
    guest_block_wake();
    if (!guest_leave_descriptors(err)) {
        return false;
    }
    guest_leave_real_time();
    return true;
}

/* The kernel knows nothing of the handles. */
void server_thread_abandon(uv_loop_t *loop)
{
    (void)loop;
}

void server_thread_clear(void)
{
    guest_close_all_but(-1);
}

void server_thread_follow_host(void)
{
    errand_follow_capabilities();
}

bool server_thread_explain(int status, const char *what, struct error *err)
{
    errno = -status;
    return error_errno(err, ERROR_FAILED, "%s", what);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)poll;
    (void)status;
    (void)events;
    guest_take_wake(0);
    wake_handler();
}

int server_thread_watch(uv_loop_t *loop, void (*on_wake)(void))
{
    wake_handler = on_wake;
    int fd = guest_open_wake();
    int status = fd >= 0 ? uv_poll_init(loop, &wake, fd) : -errno;
    return status == 0 ? uv_poll_start(&wake, UV_READABLE, on_readable) : status;
}

/* A signal needs no handle to be sent. */
void server_thread_unwatch(void)
{
}

void server_thread_rest(uint64_t timeout_ms)
{
    guest_take_wake(timeout_ms);
}

bool server_thread_wake(void)
{
    return guest_wake(GUEST_SERVER);
}

void server_thread_expect(void)
{
    has_started = 0;
}

void server_thread_await(void)
{
    struct patience patience = patience_of_ms(START_PATIENCE_MS);
    while (has_started == 0 && patience_lasts(&patience)) {
        struct timespec timeout = {.tv_nsec = POLL_MS * NS_PER_MS};
        cpu_raw_syscall(SYS_futex,
                        (const long[6]){(long)&has_started, FUTEX_WAIT_PRIVATE, 0, (long)&timeout});
    }
}

void server_thread_announce(void)
{
    has_started = 1;
    cpu_raw_syscall(SYS_futex, (const long[6]){(long)&has_started, FUTEX_WAKE_PRIVATE, 1});
}
