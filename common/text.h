/* Strings, also those that come from a host and may be any bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/buffer.h"

/* Appends valid UTF-8 that is safe on a terminal: stray bytes, control characters and
 * bidirectional overrides become \xNN. */
void text_append_printable(struct buffer *out, const char *bytes, size_t size);

/* From memory_alloc(); NULL when out of memory. */
char *text_copy(const char *text);
char *text_copy_bytes(const char *bytes, size_t size);

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Equal but for letter case, and for '-' in place of '_'. */
bool text_same_name(const char *left, const char *right);
const char *text_base_name(const char *path);
/* Cuts white space from both ends, in place. */
char *text_trim(char *text);
/* Returns the line at *cursor, ended in place, and moves on. NULL after the last. */
char *text_next_line(char **cursor);
