#include "agent/server/server.h"

#include "agent/allocators/choice.h"
#include "agent/dispatch/custom.h"
#include "agent/jobs/jobs.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/keepalive.h"
#include "agent/runtime/settings.h"
#include "agent/server/connection.h"
#include "agent/server/libuv_guards.h"
#include "agent/server/server_thread.h"
#include "common/array.h"

enum {
    RESTART_MS = 1000,
    WATCH_MS = 1000
};

static struct {
    uv_loop_t loop;
    uv_timer_t idle;
    uint64_t idle_ms;
    uint64_t needed_ms;
    atomic_bool listening;
    /* For the thread that waits in server_start(). */
    atomic_bool announced;
    bool has_started; /* a client may already have made it leave again */
    struct error warning;
    struct error failure;
} server;

static void announce(void)
{
    if (!server.announced) {
        server.has_started = server.listening;
        server.announced = true;
        server_thread_announce();
    }
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    if (!uv_is_closing(handle)) {
        uv_close(handle, NULL);
    }
}

static void mark_closed(void)
{
    server.listening = false;
    settings_socket_is_open = false;
}

static void shut_down(void)
{
    mark_closed();
    server_thread_unwatch();
    connection_close_all();
    jobs_interrupt();
    uv_walk(&server.loop, close_handle, NULL);
}

static void on_wake(void)
{
    if (keepalive_must_leave()) {
        shut_down();
    }
}

/* Only for an attached agent, whose wrappers the host does not call. */
static void on_idle(uv_timer_t *timer)
{
    server_thread_follow_host();
    uint64_t now_ms = uv_now(timer->loop);
    server.needed_ms =
        keepalive_is_held() ? now_ms : max_u64(server.needed_ms, connection_last_use_ms(now_ms));
    if (now_ms - server.needed_ms >= server.idle_ms) {
        shut_down();
    }
}

static bool check_libuv(int status)
{
    return status == 0 ||
           server_thread_explain(status, "cannot start the agent's loop", &server.failure);
}

static bool open_handles(void)
{
    if (!check_libuv(server_thread_watch(&server.loop, on_wake))) {
        return false;
    }
    if (server.idle_ms > 0) {
        uv_timer_init(&server.loop, &server.idle);
        server.needed_ms = uv_now(&server.loop);
        uint64_t tick_ms = min_u64(WATCH_MS, server.idle_ms);
        uv_timer_start(&server.idle, on_idle, tick_ms, tick_ms);
    }
    jobs_open(&server.loop);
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
    if (server_thread_enter(&server.failure)) {
        while (!libuv_attempt(serve)) {
            error_set(&server.failure, ERROR_NO_MEMORY, "the agent's loop ran out of memory");
            settings_log("%s", server.failure.message);
            server_thread_abandon(&server.loop);
            connection_abandon_all();
            jobs_interrupt();
            listener_unlink();
            server_thread_clear();
            server_thread_rest(server.announced ? RESTART_MS : 0);
            if (!server.announced || keepalive_must_leave()) {
                break;
            }
        }
        mark_closed();
        custom_dismiss_runner();
        allocator_dismiss();
        listener_unlink();
        server_thread_clear();
    }
    announce();
}

static bool fail_held_up(struct error *err)
{
    error_set(err, ERROR_BUSY, "the agent's thread is held up");
    return error_hint(err, "try again; threads --outside shows where it waits");
}

bool server_start(uint64_t idle_ms, struct error *warning, struct error *err)
{
    guest_join(GUEST_SERVER);
    if (guest_tid(GUEST_SERVER) != 0) {
        return fail_held_up(err);
    }
    server.idle_ms = idle_ms;
    keepalive_dismiss(false);
    server.announced = false;
    server.warning.message[0] = '\0';
    *warning = server.warning;
    server_thread_expect();
    if (!guest_start(GUEST_SERVER, server_main, err)) {
        return false;
    }
    server_thread_await();
    if (!server.announced) {
        return fail_held_up(err);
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
    keepalive_dismiss(true);
    if (!server_thread_wake()) {
        keepalive_dismiss(false);
        return;
    }
    guest_join(GUEST_SERVER);
    /* A thread that has stayed behind is still dismissed, and serves nobody when it comes back. */
    keepalive_dismiss(guest_tid(GUEST_SERVER) != 0);
    mark_closed();
}

bool server_is_listening(void)
{
    return server.listening;
}

void server_forget(void)
{
    mark_closed();
}
