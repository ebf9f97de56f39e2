#include "agent/server/connection.h"

#include <string.h>

#include "agent/dispatch/call.h"
#include "agent/dispatch/lease.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/keepalive.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/settings.h"
#include "agent/server/eviction.h"
#include "common/version.h"
#include "protocol/capture.h"
#include "protocol/wire.h"

enum {
    READ_BYTES = 2000
};

static struct connection *connections;
static uint64_t last_use_ms;
static void (*leave)(void);
/* Restores the host's pages after a snapshot whose client has left. */
static uv_timer_t restorer;

static void pump(struct connection *connection);

static void on_poll_closed(uv_handle_t *handle)
{
    memory_free(handle);
}

static void on_restore_due(uv_timer_t *timer)
{
    if (!call_restore_step()) {
        uv_timer_stop(timer);
    }
}

/* The server closes the timer with all other handles, which ends the work when it has to leave. */
static void restore_later(uv_loop_t *loop)
{
    if (restorer.loop == NULL) {
        uv_timer_init(loop, &restorer);
    }
    uv_timer_start(&restorer, on_restore_due, 1, 1);
}

/* Returns the result, or NULL. */
static json_t *finish_call(struct connection *connection, struct error *err)
{
    if (connection->call_poll != NULL) {
        uv_close((uv_handle_t *)connection->call_poll, on_poll_closed);
    }
    connection->call_poll = NULL;
    connection->calling = false;
    if (connection->wants_snapshot) {
        restore_later(connection->pipe.loop);
    }
    return call_finish_at_once(&connection->call, err);
}

static void free_connection(struct connection *connection)
{
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    json_decref(connection->id);
    memory_free(connection);
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = handle->data;
    if (--connection->open_handles > 0) {
        return;
    }
    free_connection(connection);
    if (connections == NULL) {
        memory_release_spare();
        guest_release_stack(GUEST_SERVER);
    }
}

static void close_connection(struct connection *connection)
{
    if (connection->closing) {
        return;
    }
    connection->closing = true;
    struct connection **link = &connections;
    while (*link != connection) {
        link = &(*link)->next;
    }
    *link = connection->next;
    last_use_ms = connection->trusted ? uv_now(connection->pipe.loop) : last_use_ms;
    /* First, since a write in progress points into the call's frame. */
    uv_close((uv_handle_t *)&connection->pipe, on_closed);
    uv_close((uv_handle_t *)&connection->timer, on_closed);
    struct error ignored;
    if (connection->calling) {
        json_decref(finish_call(connection, &ignored));
    }
}

static void refuse(struct connection *connection, enum refusal refusal)
{
    if (!connection->writing) {
        listener_refuse(connection->fd, refusal);
    }
    close_connection(connection);
}

static bool make_room(bool trusted)
{
    if (!eviction_is_needed(connections, trusted)) {
        return true;
    }
    struct connection *chosen = eviction_choose(connections, trusted);
    if (chosen != NULL) {
        refuse(chosen, REFUSAL_BUSY);
    }
    return chosen != NULL;
}

static void on_written(uv_write_t *write, int status)
{
    struct connection *connection = write->handle->data;
    connection->writing = false;
    connection->active_ms = uv_now(write->handle->loop);
    buffer_free(&connection->output);
    if (status != 0 || connection->last_reply) {
        close_connection(connection);
    }
    pump(connection);
}

/* Takes over `message`. `raw` must stay as it is until the write has finished. */
static void send_message(struct connection *connection, json_t *message, const struct buffer *raw)
{
    json_append_to(&connection->output, message);
    json_decref(message);
    buffer_append(&connection->output, "\n", 1);
    uv_buf_t parts[2] = {uv_buf_init(connection->output.data, (unsigned)connection->output.size)};
    if (raw != NULL) {
        parts[1] = uv_buf_init(raw->data, (unsigned)raw->size);
    }
    if (connection->output.failed) {
        refuse(connection, REFUSAL_NO_MEMORY);
    } else if (uv_write(&connection->write, (uv_stream_t *)&connection->pipe, parts,
                        raw != NULL ? 2 : 1, on_written) != 0) {
        close_connection(connection);
    } else {
        connection->writing = true;
    }
}

/* Takes over `result`; NULL sends `err`. */
static void reply(struct connection *connection, json_t *result, const struct error *err)
{
    if (connection->id != NULL) {
        send_message(connection,
                     result != NULL ? wire_result(connection->id, result)
                                    : wire_error(connection->id, wire_code_for(err), err),
                     NULL);
    }
    json_decref(result);
}

static void send_frame(struct connection *connection)
{
    static const char *const methods[] = {
        [FRAME_DATA] = "chunk", [FRAME_ZEROS] = "zeros", [FRAME_PROGRESS] = "progress"};
    const struct frame_reader *frame = &connection->call.frame;
    bool is_data = frame->header.kind == FRAME_DATA;
    json_t *params = NULL;
    json_t *message = wire_notification(connection->id, methods[frame->header.kind], &params);
    json_t *number =
        json_integer((json_int_t)(is_data ? frame->header.size : frame->header.number));
    connection->output.failed =
        json_object_set_new(params, frame->header.kind == FRAME_PROGRESS ? "percent" : "bytes",
                            number) != 0;
    send_message(connection, message, is_data ? &frame->payload : NULL);
}

static void on_call_readable(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    pump(poll->data);
}

/* Should this fail, the tick still moves the call on. */
static void watch_call(struct connection *connection)
{
    if (connection->call_poll == NULL && call_fd(&connection->call) >= 0) {
        connection->call_poll = memory_alloc(sizeof *connection->call_poll);
        if (connection->call_poll != NULL &&
            uv_poll_init(connection->pipe.loop, connection->call_poll,
                         call_fd(&connection->call)) != 0) {
            memory_free(connection->call_poll);
            connection->call_poll = NULL;
        }
    }
    if (connection->call_poll != NULL) {
        connection->call_poll->data = connection;
        uv_poll_start(connection->call_poll, UV_READABLE, on_call_readable);
    }
}

static void step_call(struct connection *connection)
{
    enum call_event event = call_step(&connection->call);
    connection->active_ms = uv_now(connection->pipe.loop);
    if (event == CALL_DONE) {
        struct error err;
        json_t *result = finish_call(connection, &err);
        if (result == NULL) {
            settings_log("the command failed: %s", err.message);
        }
        reply(connection, result, &err);
        /* The reply to `detach` is so short that it has been written already. */
        if (keepalive_take_leave()) {
            leave();
        }
    } else if (event == CALL_WAITING || connection->id == NULL) {
        watch_call(connection);
    } else {
        if (connection->call_poll != NULL) {
            uv_poll_stop(connection->call_poll);
        }
        send_frame(connection);
    }
}

static void say_hello(struct connection *connection)
{
    struct error err;
    error_no_memory(&err);
    reply(connection,
          json_pack("{s:i,s:s,s:i,s:o,s:o,s:i,s:b}", "protocol", WIRE_VERSION, "version",
                    HPCMD_VERSION, "pid", (int)uv_os_getpid(), "address",
                    json_text(listener_address()), "commands", call_list_commands(),
                    "capture_version", CAPTURE_VERSION, "profile_lease", true),
          &err);
}

static void serve_line(struct connection *connection, size_t size)
{
    struct request request;
    enum rpc_code code = RPC_FAILED;
    struct error err;
    bool valid = wire_parse_request(connection->input.data, size, &request, &code, &err);
    bool is_hello = valid && strcmp(request.method, "hello") == 0;
    json_decref(connection->id);
    connection->id = json_incref(request.id);
    bool has_key = is_hello && listener_is_key(json_get_text(request.params, "key"));
    connection->trusted = connection->trusted || (has_key && make_room(true));
    if (!connection->trusted) {
        refuse(connection, has_key ? REFUSAL_BUSY : REFUSAL_PERMISSION);
    } else if (!valid) {
        send_message(connection, wire_error(request.id, code, &err), NULL);
    } else if (is_hello) {
        if (json_get_flag(request.params, "renew_profile")) {
            lease_renew();
        }
        say_hello(connection);
    } else {
        settings_log("running %s", request.method);
        connection->wants_snapshot = call_needs_snapshot(request.method);
        struct connection *stalled =
            connection->wants_snapshot
                ? eviction_find_stalled(connections, uv_now(connection->pipe.loop))
                : NULL;
        if (stalled != NULL) {
            close_connection(stalled);
        }
        connection->calling = true;
        call_start(&connection->call, request.method, request.params);
        step_call(connection);
    }
    json_decref(request.message);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *out)
{
    (void)suggested;
    struct connection *connection = handle->data;
    size_t size = max_u64(READ_BYTES, connection->input.size / 2);
    char *room = buffer_reserve(&connection->input, size);
    *out = uv_buf_init(room, room != NULL ? (unsigned)size : 0);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer)
{
    (void)buffer;
    struct connection *connection = stream->data;
    if (size == UV_ENOBUFS) {
        refuse(connection, REFUSAL_NO_MEMORY);
    }
    if (size > 0) {
        buffer_commit(&connection->input, (size_t)size);
        connection->is_heard = connection->is_heard || listener_admits_sender(connection->fd);
        if (!connection->is_heard) {
            refuse(connection, REFUSAL_PERMISSION);
        }
    }
    connection->input_ended = size < 0;
    if (!connection->closing) {
        uv_read_stop(stream);
    }
    pump(connection);
}

/* False if there is no whole request yet. */
static bool serve_input(struct connection *connection)
{
    struct buffer *input = &connection->input;
    buffer_consume(input, strspn(buffer_text(input), " \t\r\n"));
    const char *newline = memchr(buffer_text(input), '\n', input->size);
    size_t size = newline != NULL ? (size_t)(newline - input->data) : input->size;
    if (size > (connection->trusted ? WIRE_MAX_REQUEST_BYTES : READ_BYTES)) {
        struct error err;
        error_set(&err, ERROR_PROTOCOL, "a request may be at most %d bytes long",
                  WIRE_MAX_REQUEST_BYTES);
        connection->last_reply = true;
        send_message(connection, wire_error(NULL, RPC_INVALID_REQUEST, &err), NULL);
        return true;
    }
    if (size == 0 || (newline == NULL && !connection->input_ended)) {
        return false;
    }
    /* A thread that is late to leave may have rights that the host has given up since. */
    if (keepalive_must_leave()) {
        return true;
    }
    connection->active_ms = uv_now(connection->pipe.loop);
    serve_line(connection, size);
    buffer_consume(input, size);
    return true;
}

static void on_timer(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    if (uv_now(timer->loop) - connection->active_ms >= eviction_patience_ms(connection) ||
        (connection->calling && connection->id != NULL && listener_peer_has_left(connection->fd))) {
        close_connection(connection);
    }
    pump(connection);
}

/* Does at most one step, so that the other clients have their turns. */
static void pump(struct connection *connection)
{
    if (connection->closing) {
        return;
    }
    uv_loop_t *loop = connection->pipe.loop;
    bool has_more = false;
    if (connection->calling) {
        call_tick(&connection->call);
    }
    if (connection->calling && !connection->writing) {
        step_call(connection);
        has_more = !connection->calling;
    } else if (!connection->writing) {
        has_more = serve_input(connection);
        if (!has_more &&
            (connection->input_ended || uv_read_start((uv_stream_t *)&connection->pipe, on_allocate,
                                                      on_read) == UV_ENOTCONN)) {
            close_connection(connection);
        }
    }
    if (!connection->closing) {
        /* A command may have taken long, and that is not the client's idleness. */
        uv_update_time(loop);
        connection->active_ms = has_more ? uv_now(loop) : connection->active_ms;
        uint64_t left_ms =
            eviction_patience_ms(connection) -
            min_u64(uv_now(loop) - connection->active_ms, eviction_patience_ms(connection) - 1);
        uint64_t idle_ms = has_more && !connection->writing ? 1 : left_ms;
        uv_timer_start(&connection->timer, on_timer, connection->calling ? CALL_TICK_MS : idle_ms,
                       0);
    }
}

void connection_open(uv_loop_t *loop, int fd, enum admission admission)
{
    bool has_room = make_room(admission == ADMIT);
    struct connection *connection = has_room ? memory_alloc(sizeof *connection) : NULL;
    if (connection == NULL) {
        listener_refuse(fd, has_room ? REFUSAL_NO_MEMORY : REFUSAL_BUSY);
        listener_drop(fd);
        return;
    }
    uv_pipe_init(loop, &connection->pipe, 0);
    uv_timer_init(loop, &connection->timer);
    connection->pipe.data = connection->timer.data = connection;
    connection->open_handles = 2;
    connection->fd = fd;
    connection->peer = listener_peer_pid(fd);
    connection->trusted = admission == ADMIT;
    connection->active_ms = uv_now(loop);
    connection->next = connections;
    connections = connection;
    if (!listener_hand_over(fd, &connection->pipe)) {
        close_connection(connection);
    }
    pump(connection);
}

void connection_close_all(void)
{
    while (connections != NULL) {
        close_connection(connections);
    }
    call_abandon_restore();
}

void connection_abandon_all(void)
{
    while (connections != NULL) {
        struct connection *connection = connections;
        connections = connection->next;
        struct error ignored;
        if (connection->calling) {
            json_decref(call_finish_at_once(&connection->call, &ignored));
        }
        memory_free(connection->call_poll);
        free_connection(connection);
    }
    call_abandon_restore();
}

void connection_forget_all(void (*on_leave)(void))
{
    leave = on_leave;
    restorer = (uv_timer_t){0};
    connections = NULL;
    last_use_ms = 0;
}

uint64_t connection_last_use_ms(uint64_t now_ms)
{
    for (const struct connection *connection = connections; connection != NULL;
         connection = connection->next) {
        if (connection->trusted) {
            return now_ms;
        }
    }
    return last_use_ms;
}
