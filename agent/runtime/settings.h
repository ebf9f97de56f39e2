/* The agent's options. They live in static memory, so a forked child finds them whole. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "common/buffer.h"
#include "common/error.h"
#include "protocol/json.h"

/* A job is off at 0, and a path when it is empty. */
struct settings {
    char socket[108];
    char log[PATH_MAX];
    bool children;
    bool profile; /* forked children then record too */
    bool profile_is_due;
    uint64_t profile_interval;
    uint64_t timeline_ms;
    uint64_t trim_interval_ms;
    uint64_t dump_at_bytes; /* at most one of these two */
    uint64_t dump_at_percent;
    char dump_dir[1024];
    uint64_t dump_keep;
    uint64_t dump_max_bytes;
};

/* Changed only by the agent's thread, under the handlers' lock, or while it is not running. */
extern struct settings settings;

/* Makes a running agent listen on `settings.socket`. The listener sets it. */
extern bool (*settings_open_socket)(struct error *err);
/* Whether it listens there. */
extern _Atomic bool settings_socket_is_open;

/* Applies "name=value,name,...". Good options take effect even if others are bad; `err` then
 * describes the first bad one. */
bool settings_apply(const char *text, struct error *err);
/* The same for options that have been checked against their declarations. */
bool settings_change(const json_t *values, struct error *err);

/* Whether an option keeps the agent's thread at work. */
bool settings_have_job(void);
/* dump_at in bytes; FIGURE_UNKNOWN if it is off, or a share of a limit that is unknown. */
uint64_t settings_dump_threshold(uint64_t limit_bytes);
const char *settings_dump_dir(void);

/* Copies `pattern` with %p replaced by the pid. False if it does not fit. */
bool settings_expand(const char *pattern, char *out, size_t capacity);
/* Appends a line to the log, if there is one. */
bool settings_log(const char *format, ...) PRINTF_LIKE(1, 2);
