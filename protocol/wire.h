/* JSON-RPC 2.0, one message a line, as hpcmd-protocol(7) describes it. The builders return a new
 * reference, or NULL when out of memory.
 */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

enum {
    WIRE_VERSION = 1,
    WIRE_MAX_REQUEST_BYTES = 64 * 1024,
    WIRE_MAX_DEPTH = 32,
    WIRE_MAX_CHUNK_BYTES = 1024 * 1024,
    WIRE_MAX_REPLY_BYTES = 256 * 1024 * 1024,
};

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_FAILED = -32000,
};

/* An agent's abstract socket is named PREFIX, its pid as it sees it, a dot and random digits. */
#define WIRE_ADDRESS_PREFIX "hpcmd."
/* The agent's thread, and the start of the name of the memfd that holds its key. */
#define WIRE_THREAD_NAME "hpcmd-agent"
#define WIRE_KEY_PREFIX "hpcmd-key-"
enum {
    WIRE_KEY_DIGITS = 32
};

struct request {
    json_t *message; /* owns the rest */
    json_t *id;      /* NULL in a notification, which gets no reply */
    const char *method;
    const json_t *params; /* an object or NULL */
};

/* On failure `code` says why. Either way, release request->message. */
bool wire_parse_request(const char *line, size_t size, struct request *request, enum rpc_code *code,
                        struct error *err);

json_t *wire_request(json_int_t id, const char *method, const json_t *params);
json_t *wire_result(json_t *id, json_t *result);
json_t *wire_error(json_t *id, enum rpc_code code, const struct error *err);
enum rpc_code wire_code_for(const struct error *err);
/* A message that precedes the reply to `id`; add to its `params`. */
json_t *wire_notification(json_t *id, const char *method, json_t **params);
/* Reads the `error` member of a reply. Returns false, as error_set() does. */
bool wire_read_error(const json_t *error, struct error *err);
