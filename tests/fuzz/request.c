/* A line from a client, up to the point where a handler would get its checked options. */
#include <string.h>

#include "protocol/commands.h"
#include "protocol/wire.h"
#include "tests/fuzz/support/fuzz.h"

static void check_limits(const struct option_spec *option, const json_t *values)
{
    for (; option != NULL && option->name != NULL; option++) {
        const json_t *value = json_object_get(values, option->name);
        if (value == NULL) {
            continue;
        }
        CLAIM(option->type == OPTION_BOOL   ? json_is_boolean(value)
              : option->type == OPTION_TEXT ? json_is_string(value)
                                            : json_is_integer(value));
        uint64_t amount =
            json_is_string(value) ? json_string_length(value) : (uint64_t)json_integer_value(value);
        CLAIM(amount <= (option->max != 0 ? option->max : INT64_MAX));
    }
}

static bool check_params(const struct request *request, struct error *err)
{
    const struct command_spec *command = command_find(request->method);
    if (command == NULL) {
        return error_set(err, ERROR_UNKNOWN_COMMAND, "no command '%s'", request->method);
    }
    json_t *values = json_object();
    bool ok = options_check(command->options, command->name, request->params, values, err);
    check_limits(command->options, values);
    json_decref(values);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct request request;
    enum rpc_code code = RPC_FAILED;
    struct error err;
    if (!wire_parse_request((const char *)data, size, &request, &code, &err) ||
        !check_params(&request, &err)) {
        struct buffer line = {0};
        json_t *reply = wire_error(request.id, code, &err);
        json_append_to(&line, reply);
        CLAIM(!line.failed && line.size > 0 && memchr(line.data, '\n', line.size) == NULL);
        json_decref(reply);
        buffer_free(&line);
    }
    json_decref(request.message);
    return 0;
}
