#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/array.h"
#include "common/os/system.h"

static const char *const code_names[] = {
    [ERROR_FAILED] = "failed",
    [ERROR_USAGE] = "usage",
    [ERROR_UNKNOWN_COMMAND] = "unknown_command",
    [ERROR_UNREACHABLE] = "unreachable",
    [ERROR_PERMISSION] = "permission_denied",
    [ERROR_TIMEOUT] = "timeout",
    [ERROR_UNSUPPORTED] = "unsupported",
    [ERROR_BUSY] = "busy",
    [ERROR_NO_MEMORY] = "no_memory",
    [ERROR_CORRUPT_HEAP] = "corrupt_heap",
    [ERROR_BAD_FILE] = "bad_file",
    [ERROR_IO] = "io",
    [ERROR_PROTOCOL] = "protocol",
};

static void fill(struct error *err, enum error_code code, const char *format, va_list arguments)
{
    /* The arguments may quote err->message itself. */
    struct error fresh = {.code = code};
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    *err = fresh;
}

bool error_set(struct error *err, enum error_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fill(err, code, format, arguments);
    va_end(arguments);
    return false;
}

bool error_hint(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->hint, sizeof err->hint, format, arguments);
    va_end(arguments);
    return false;
}

bool error_errno(struct error *err, enum error_code code, const char *format, ...)
{
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    fill(err, cause == ENOMEM ? ERROR_NO_MEMORY : code, format, arguments);
    va_end(arguments);

    system_explain_errno(cause, err);
    errno = cause;
    return false;
}

bool error_no_memory(struct error *err)
{
    error_set(err, ERROR_NO_MEMORY, "out of memory");
    return error_hint(err, "free some memory, or raise the limit (ulimit -v, the cgroup)");
}

const char *error_code_name(enum error_code code)
{
    return (size_t)code < COUNT_OF(code_names) ? code_names[code] : code_names[ERROR_FAILED];
}

enum error_code error_code_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(code_names); i++) {
        if (strcmp(name, code_names[i]) == 0) {
            return (enum error_code)i;
        }
    }
    return ERROR_FAILED;
}
