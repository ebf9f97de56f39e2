#include "protocol/wire.h"

#include <string.h>

/* jansson's own limit would let its recursion overrun the agent's small stack. */
static bool nests_too_deep(const char *line, size_t size)
{
    int depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < size && depth <= WIRE_MAX_DEPTH; i++) {
        if (line[i] == '"') {
            in_string = !in_string;
        } else if (in_string) {
            i += line[i] == '\\' ? 1 : 0;
        } else if (line[i] == '[' || line[i] == '{') {
            depth++;
        } else if (line[i] == ']' || line[i] == '}') {
            depth--;
        }
    }
    return depth > WIRE_MAX_DEPTH;
}

static bool read_members(struct request *request, enum rpc_code *code, struct error *err)
{
    if (!json_is_object(request->message)) {
        error_set(err, ERROR_PROTOCOL, "a request is one JSON object");
        return error_hint(err, "send a batch as one request a line");
    }
    json_t *id = json_object_get(request->message, "id");
    if (id != NULL && !json_is_string(id) && !json_is_number(id) && !json_is_null(id)) {
        return error_set(err, ERROR_PROTOCOL, "'id' must be a number or a string");
    }
    request->id = id;
    if (strcmp(json_get_text(request->message, "jsonrpc"), "2.0") != 0) {
        return error_set(err, ERROR_PROTOCOL, "'jsonrpc' must be \"2.0\"");
    }
    request->method = json_string_value(json_object_get(request->message, "method"));
    if (request->method == NULL) {
        return error_set(err, ERROR_PROTOCOL, "'method' must be a command's name");
    }
    const json_t *params = json_object_get(request->message, "params");
    if (json_is_object(params)) {
        request->params = params;
    } else if (params != NULL && !json_is_null(params) &&
               !(json_is_array(params) && json_array_size(params) == 0)) {
        *code = RPC_INVALID_PARAMS;
        return error_set(err, ERROR_USAGE, "'params' must be an object of named options");
    }
    return true;
}

bool wire_parse_request(const char *line, size_t size, struct request *request, enum rpc_code *code,
                        struct error *err)
{
    *request = (struct request){0};
    *code = RPC_INVALID_REQUEST;
    if (nests_too_deep(line, size)) {
        return error_set(err, ERROR_PROTOCOL, "a request may nest at most %d deep", WIRE_MAX_DEPTH);
    }
    json_error_t cause;
    request->message = json_loadb(line, size, JSON_DECODE_ANY, &cause);
    if (request->message == NULL) {
        *code = RPC_PARSE_ERROR;
        return error_set(err, ERROR_PROTOCOL, "the request is not JSON: %s", cause.text);
    }
    return read_members(request, code, err);
}

json_t *wire_request(json_int_t id, const char *method, const json_t *params)
{
    return json_pack("{s:s,s:I,s:s,s:O*}", "jsonrpc", "2.0", "id", id, "method", method, "params",
                     params);
}

json_t *wire_result(json_t *id, json_t *result)
{
    return json_pack("{s:s,s:O?,s:O}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *wire_error(json_t *id, enum rpc_code code, const struct error *err)
{
    return json_pack("{s:s,s:O?,s:{s:i,s:o,s:{s:s,s:o*}}}", "jsonrpc", "2.0", "id", id, "error",
                     "code", code, "message", json_text(err->message), "data", "code",
                     error_code_name(err->code), "hint",
                     err->hint[0] != '\0' ? json_text(err->hint) : NULL);
}

enum rpc_code wire_code_for(const struct error *err)
{
    if (err->code == ERROR_UNKNOWN_COMMAND) {
        return RPC_UNKNOWN_METHOD;
    }
    return err->code == ERROR_USAGE ? RPC_INVALID_PARAMS : RPC_FAILED;
}

json_t *wire_notification(json_t *id, const char *method, json_t **params)
{
    json_t *message =
        json_pack("{s:s,s:s,s:{s:O?}}", "jsonrpc", "2.0", "method", method, "params", "id", id);
    *params = json_object_get(message, "params");
    return message;
}

bool wire_read_error(const json_t *error, struct error *err)
{
    const json_t *data = json_object_get(error, "data");
    const char *message = json_get_text(error, "message");
    error_set(err, error_code_from_name(json_get_text(data, "code")), "%s",
              message[0] != '\0' ? message : "the agent failed and gave no reason");
    return error_hint(err, "%s", json_get_text(data, "hint"));
}
