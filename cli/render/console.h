/* All that the CLI prints goes through here, so that no escape sequence reaches a terminal. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "common/buffer.h"
#include "protocol/json.h"

/* Prints lines of text, and frees them. */
bool console_text(FILE *stream, struct buffer *text, struct error *err);
/* On one line, in ASCII. */
bool console_json(FILE *stream, const json_t *value, struct error *err);
/* Adds the member `error`, as scripts read it. */
void console_put_error(json_t *object, const struct error *err);
/* As JSON on `json_stream`, or as text on standard error if that is NULL. `pid` may be 0. */
void console_error(FILE *json_stream, pid_t pid, const struct error *err);
/* One line on standard error. */
void console_notice(const char *format, ...) PRINTF_LIKE(1, 2);
/* Appends the result's notes, which say in what way it is partial. */
void console_append_notes(const json_t *result, struct buffer *out);

/* A bar on standard error, if that is a terminal. */
void console_progress(uint64_t percent);
void console_progress_end(void);
