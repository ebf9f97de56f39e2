/* A failure, worded by the code that knows its cause. Nothing here allocates. */
#pragma once

#include <stdbool.h>

enum error_code {
    ERROR_FAILED,
    ERROR_USAGE,
    ERROR_UNKNOWN_COMMAND,
    ERROR_UNREACHABLE,
    ERROR_PERMISSION,
    ERROR_TIMEOUT,
    ERROR_UNSUPPORTED,
    ERROR_BUSY,
    ERROR_NO_MEMORY,
    ERROR_CORRUPT_HEAP,
    ERROR_BAD_FILE,
    ERROR_IO,
    ERROR_PROTOCOL,
};

struct error {
    enum error_code code;
    char message[512];
    char hint[320]; /* the remedy; may be empty */
};

#ifndef PRINTF_STYLE
#define PRINTF_STYLE printf
#endif
#define PRINTF_LIKE(string, first) __attribute__((format(PRINTF_STYLE, string, first)))

/* These return false, so that a fallible function can end with them. */
bool error_set(struct error *err, enum error_code code, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends the text of errno. A shortage of memory overrides `code`. */
bool error_errno(struct error *err, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool error_no_memory(struct error *err);

/* The names that scripts match. An unknown name gives ERROR_FAILED. */
const char *error_code_name(enum error_code code);
enum error_code error_code_from_name(const char *name);
