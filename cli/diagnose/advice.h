/* A finding's `advice`, whose commands can be copied into a shell. */
#pragma once

#include "protocol/json.h"

void advice_put(json_t *finding, const char *format, ...) PRINTF_LIKE(2, 3);
/* Appends `lead` and the word, as a shell would take it for one; nothing if `word` is NULL. */
void advice_append_word(struct buffer *out, const char *lead, const char *word);
/* " --under PATH", unless the path is too long to copy. */
void advice_append_under(struct buffer *out, const char *path);
