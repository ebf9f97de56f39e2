/* The agent's options. They live in static memory, so a forked child finds them whole. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "common/buffer.h"
#include "common/error.h"

struct settings {
    char socket[108];
    char log[PATH_MAX];
    bool children;
    bool profile; /* forked children then record too */
    bool profile_is_due;
    uint64_t profile_interval;
};

/* Changed only while the agent's thread is not running. */
extern struct settings settings;

/* Applies "name=value,name,...". Good options take effect even if others are bad; `err` then
 * describes the first bad one. */
bool settings_apply(const char *text, struct error *err);
/* Copies `pattern` with %p replaced by the pid. False if it does not fit. */
bool settings_expand(const char *pattern, char *out, size_t capacity);
/* Writes a message without the SIGPIPE or SIGXFSZ that would end the host. */
bool settings_write(int fd, const struct buffer *line);
/* Appends a line to the log, if there is one. */
bool settings_log(const char *format, ...) PRINTF_LIKE(1, 2);
