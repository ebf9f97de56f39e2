/* Looking things up in a command's result. */
#pragma once

#include "tests/support/harness.h"

/* The first entry of the list `key` whose `member` is `value`, or NULL. */
json_t *find_entry(const json_t *result, const char *key, const char *member, const char *value);
/* The entry with that name, which must be there. */
json_t *named(const json_t *result, const char *key, const char *name);
/* A figure of the object `group`, which must be there. */
int64_t part(const json_t *result, const char *group, const char *key);
/* A result's notes as one text. */
const char *notes_of(const json_t *result);
/* JSON with ' in place of ". */
json_t *parse_quoted(const char *json);
/* For a message. */
const char *shown(const json_t *result);
/* Sends a line to a host that answers with a number. */
int64_t host_number(struct host *host, const char *format, ...) PRINTF_LIKE(2, 3);
