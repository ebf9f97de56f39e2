#include "agent/server/server.h"

#include <semaphore.h>

#include "agent/commands/custom.h"
#include "agent/host/guest.h"
#include "agent/host/presence.h"
#include "agent/host/sandbox.h"
#include "agent/host/settings.h"
#include "agent/server/connection.h"
#include "agent/server/libuv_guards.h"
#include "common/array.h"

enum {
    RESTART_MS = 1000,
    WATCH_MS = 1000
};

static struct {
    uv_loop_t loop;
    uv_poll_t wake;
    uv_timer_t idle;
    uint64_t idle_ms;
    uint64_t needed_ms;
    atomic_bool listening;
    atomic_bool stop_wanted;
    /* For the thread that waits in server_start(). */
    bool announced;
    bool has_started; /* a client may already have made it leave again */
    sem_t started;
    struct error warning;
    struct error failure;
} server;

static void announce(void)
{
    if (!server.announced) {
        server.announced = true;
        server.has_started = server.listening;
        sem_post(&server.started);
    }
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    if (!uv_is_closing(handle)) {
        uv_close(handle, NULL);
    }
}

static void shut_down(void)
{
    server.listening = false;
    connection_close_all();
    uv_walk(&server.loop, close_handle, NULL);
}

static void on_wake(uv_poll_t *poll, int status, int events)
{
    (void)poll;
    (void)status;
    (void)events;
    guest_take_wake(0);
    if (server.stop_wanted) {
        shut_down();
    }
}

/* Only for an attached agent, whose wrappers the host does not call. */
static void on_idle(uv_timer_t *timer)
{
    sandbox_follow_capabilities();
    uint64_t now_ms = uv_now(timer->loop);
    server.needed_ms =
        presence_is_held() ? now_ms : max_u64(server.needed_ms, connection_last_use_ms(now_ms));
    if (now_ms - server.needed_ms >= server.idle_ms) {
        shut_down();
    }
}

static bool check_libuv(int status)
{
    errno = -status;
    return status == 0 ||
           error_errno(&server.failure, ERROR_FAILED, "cannot start the agent's loop");
}

static bool open_handles(void)
{
    int wake_fd = guest_open_wake();
    if (!check_libuv(wake_fd >= 0 ? uv_poll_init(&server.loop, &server.wake, wake_fd) : -errno)) {
        return false;
    }
    uv_poll_start(&server.wake, UV_READABLE, on_wake);
    if (server.idle_ms > 0) {
        uv_timer_init(&server.loop, &server.idle);
        server.needed_ms = uv_now(&server.loop);
        uint64_t tick_ms = min_u64(WATCH_MS, server.idle_ms);
        uv_timer_start(&server.idle, on_idle, tick_ms, tick_ms);
    }
    return listener_open(&server.loop, connection_open, &server.warning, &server.failure);
}

static void serve(void)
{
    connection_forget_all(shut_down);
    if (!listener_prepare(&server.failure) || !check_libuv(uv_loop_init(&server.loop))) {
        return;
    }
    if (open_handles()) {
        server.listening = true;
        settings_log("listening on %s", listener_address());
        announce();
    } else {
        shut_down();
    }
    uv_run(&server.loop, UV_RUN_DEFAULT);
    uv_loop_close(&server.loop);
}

static void server_main(void)
{
    guest_block_wake();
    if (guest_leave_descriptors(&server.failure)) {
        guest_leave_real_time();
        while (!libuv_attempt(serve)) {
            error_set(&server.failure, ERROR_NO_MEMORY, "the agent's loop ran out of memory");
            settings_log("%s", server.failure.message);
            connection_abandon_all();
            listener_unlink();
            guest_close_all_but(-1);
            guest_take_wake(server.announced ? RESTART_MS : 0);
            if (!server.announced || server.stop_wanted) {
                break;
            }
        }
        server.listening = false;
        custom_dismiss_runner();
        listener_unlink();
        guest_close_all_but(-1);
    }
    announce();
}

bool server_start(uint64_t idle_ms, struct error *warning, struct error *err)
{
    guest_join(GUEST_SERVER);
    server.idle_ms = idle_ms;
    server.stop_wanted = false;
    server.announced = false;
    server.warning.message[0] = '\0';
    *warning = server.warning;
    sem_init(&server.started, 0, 0);
    if (!guest_start(GUEST_SERVER, server_main, err)) {
        return false;
    }
    while (sem_wait(&server.started) != 0) {
    }
    *warning = server.warning;
    if (!server.has_started) {
        guest_join(GUEST_SERVER);
        *err = server.failure;
    }
    return server.has_started;
}

void server_stop(void)
{
    server.stop_wanted = true;
    if (guest_wake(GUEST_SERVER)) {
        guest_join(GUEST_SERVER);
    }
    server.stop_wanted = false;
}

bool server_is_listening(void)
{
    return server.listening;
}

void server_forget(void)
{
    server.listening = false;
}
