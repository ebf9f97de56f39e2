#include "cli/client/client.h"

#include <string.h>

#include "cli/client/channel.h"
#include "cli/files/quota.h"
#include "common/os/system.h"

enum {
    FIRST_READ_BYTES = 2000,
    READ_BYTES = 256 * 1024,
    SHORT_REPLY_BYTES = 1024 * 1024
};
/* No heap block, and so no run of zeros, is larger. */
#define MAX_ZEROS_BYTES (1024 * GIB)

static bool wait_for(struct client *client, enum channel_way way, struct error *err)
{
    uint64_t deadline_ns =
        client->deadline_ns != 0 ? client->deadline_ns : clock_after_ms(CLIENT_SILENCE_MS);
    for (;;) {
        uint64_t left_ms = clock_ms_until(deadline_ns);
        bool ready = channel_wait(client->endpoint.fd, way, left_ms);
        /* An agent that never stops sending must not outlast the deadline. What is already
         * there, as when several were asked at once, is still read. */
        if (ready && (left_ms > 0 || client->input.size == 0)) {
            return true;
        }
        if (left_ms == 0) {
            error_set(err, ERROR_TIMEOUT, "process %d did not answer in time",
                      client->endpoint.pid);
            return error_hint(
                err,
                "allow longer with --timeout; a debugger or a frozen container may be holding it");
        }
    }
}

static bool hung_up(struct client *client, struct error *err)
{
    client->hung_up = true;
    error_set(err, ERROR_UNREACHABLE, "process %d closed the connection before it had answered",
              client->endpoint.pid);
    return error_hint(
        err, "it may have ended, run another program, or changed its credentials or namespaces");
}

static bool malformed(const struct client *client, const char *what, struct error *err)
{
    error_set(err, ERROR_PROTOCOL, "process %d sent %s", client->endpoint.pid, what);
    return error_hint(err, "its agent may be newer than this hpcmd, or its memory damaged");
}

static bool fill(struct client *client, struct error *err)
{
    if (!wait_for(client, CHANNEL_IN, err)) {
        return false;
    }
    buffer_consume(&client->input, client->consumed);
    client->consumed = 0;
    /* Hundreds of connections may be open for a line each. */
    size_t piece = min_u64(FIRST_READ_BYTES + 4 * client->received_bytes, READ_BYTES);
    char *room = buffer_reserve(&client->input, piece);
    if (room == NULL) {
        return error_no_memory(err);
    }
    int64_t got = channel_read(client->endpoint.fd, room, piece);
    if (got > 0) {
        buffer_commit(&client->input, (size_t)got);
        client->received_bytes += (size_t)got;
    }
    return got >= 0 || hung_up(client, err);
}

/* Searches the unconsumed input, apart from its first `skipped` bytes. */
static const char *find_newline(const struct client *client, size_t skipped)
{
    size_t start = client->consumed + skipped;
    return memchr(buffer_text(&client->input) + start, '\n', client->input.size - start);
}

/* Sets `size` to the length of the message's line. */
static json_t *read_message(struct client *client, size_t *size, struct error *err)
{
    const char *newline = find_newline(client, 0);
    while (newline == NULL) {
        size_t searched = client->input.size - client->consumed;
        if (searched > WIRE_MAX_REPLY_BYTES) {
            malformed(client, "a line without end", err);
            return NULL;
        }
        if (!fill(client, err)) {
            return NULL;
        }
        newline = find_newline(client, searched);
    }
    const char *line = client->input.data + client->consumed;
    *size = (size_t)(newline + 1 - line);
    client->consumed += *size;
    json_t *message = json_loadb(line, *size - 1, 0, NULL);
    if (message == NULL) {
        malformed(client, "a line that is not JSON", err);
    }
    return message;
}

static bool pass_chunk(struct client *client, uint64_t size, const struct sink *sink,
                       struct error *err)
{
    while (size > 0) {
        if (client->consumed == client->input.size && !fill(client, err)) {
            return false;
        }
        size_t piece = min_u64(size, client->input.size - client->consumed);
        if (!sink->write(sink->context, client->input.data + client->consumed, piece, err)) {
            return false;
        }
        client->consumed += piece;
        size -= piece;
    }
    return true;
}

/* An unknown notification is ignored, since a newer agent may add some. */
static bool handle_notification(struct client *client, const json_t *message,
                                const struct receiver *receiver, struct quota *quota,
                                struct error *err)
{
    const char *method = json_get_text(message, "method");
    const json_t *params = json_object_get(message, "params");
    bool is_chunk = strcmp(method, "chunk") == 0;
    if (is_chunk || strcmp(method, "zeros") == 0) {
        uint64_t size = json_get_figure(params, "bytes");
        if (receiver == NULL || receiver->sink == NULL ||
            size > (is_chunk ? WIRE_MAX_CHUNK_BYTES : MAX_ZEROS_BYTES)) {
            return malformed(client, "a part of a file that was not asked for, or too large a part",
                             err);
        }
        if (!quota_take(quota, size, err)) {
            return false;
        }
        return is_chunk ? pass_chunk(client, size, receiver->sink, err)
                        : sink_zeros(receiver->sink, size, err);
    }
    if (strcmp(method, "progress") == 0 && receiver != NULL && receiver->progress != NULL) {
        receiver->progress(min_u64(json_get_figure(params, "percent"), 100));
    }
    return true;
}

static json_t *take_result(struct client *client, json_t *reply, struct error *err)
{
    json_t *result = json_object_get(reply, "result");
    if (json_object_get(reply, "error") != NULL) {
        wire_read_error(json_object_get(reply, "error"), err);
    } else if (!json_is_object(result) ||
               json_get_figure(reply, "id") != (uint64_t)client->last_id) {
        malformed(client, "a reply that does not fit the request", err);
    } else {
        json_make_printable(result);
        return json_incref(result);
    }
    return NULL;
}

json_t *client_receive(struct client *client, const struct receiver *receiver, struct error *err)
{
    struct quota quota = {.max_bytes = receiver != NULL ? receiver->max_bytes : SHORT_REPLY_BYTES};
    for (;;) {
        size_t size = 0;
        json_t *message = read_message(client, &size, err);
        bool is_notification = json_object_get(message, "method") != NULL;
        bool goes_on = is_notification && quota_take(&quota, size, err) &&
                       handle_notification(client, message, receiver, &quota, err);
        json_t *result =
            message != NULL && !is_notification ? take_result(client, message, err) : NULL;
        json_decref(message);
        if (!goes_on) {
            return result;
        }
    }
}

bool client_receive_ready(struct client *client, json_t **result, struct error *err)
{
    *result = NULL;
    bool ok = fill(client, err);
    while (ok && *result == NULL && find_newline(client, 0) != NULL) {
        size_t size = 0;
        json_t *message = read_message(client, &size, err);
        if (json_object_get(message, "method") != NULL) {
            ok = handle_notification(client, message, NULL, NULL, err);
        } else {
            *result = message != NULL ? take_result(client, message, err) : NULL;
            ok = *result != NULL;
        }
        json_decref(message);
    }
    buffer_consume(&client->input, client->consumed);
    client->consumed = 0;
    return ok && (*result != NULL || client->input.size <= SHORT_REPLY_BYTES ||
                  malformed(client, "a line without end", err));
}

bool client_send(struct client *client, const char *method, const json_t *params, struct error *err)
{
    struct buffer line = {0};
    json_t *request = wire_request(++client->last_id, method, params);
    json_append_to(&line, request);
    json_decref(request);
    buffer_append(&line, "\n", 1);
    bool ok =
        !line.failed || error_set(err, ERROR_USAGE, "the command and its options must be UTF-8");
    if (ok && line.size > WIRE_MAX_REQUEST_BYTES) {
        ok = error_set(err, ERROR_USAGE, "a request may be at most %d bytes long",
                       WIRE_MAX_REQUEST_BYTES);
    }
    while (ok && line.size > 0) {
        int64_t sent = channel_write(client->endpoint.fd, line.data, line.size);
        /* An agent that refused us has left its reason, which the next read finds. */
        if (sent < 0) {
            break;
        }
        buffer_consume(&line, (size_t)sent);
        ok = line.size == 0 || wait_for(client, CHANNEL_OUT, err);
    }
    buffer_free(&line);
    return ok;
}

json_t *client_call(struct client *client, const char *method, const json_t *params,
                    const struct receiver *receiver, struct error *err)
{
    return client_send(client, method, params, err) ? client_receive(client, receiver, err) : NULL;
}

bool client_send_hello(struct client *client, struct error *err)
{
    char key[WIRE_KEY_DIGITS + 1];
    json_t *params =
        endpoint_read_key(&client->endpoint, key) ? json_pack("{s:s}", "key", key) : NULL;
    bool ok = client_send(client, "hello", params, err);
    json_decref(params);
    return ok;
}

void client_close(struct client *client)
{
    if (client->endpoint.fd >= 0) {
        channel_close(client->endpoint.fd);
    }
    buffer_free(&client->input);
    *client = (struct client){.endpoint = {.fd = -1, .pid = client->endpoint.pid}};
}
