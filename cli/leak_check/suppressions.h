/* LeakSanitizer's suppression files: a line "leak:PATTERN" for each known leak. */
#pragma once

#include "common/array.h"
#include "protocol/json.h"

struct suppression {
    const char *pattern;
    uint64_t blocks; /* that it has matched */
    uint64_t bytes;
};

/* Zeroed, it suppresses nothing. */
struct suppressions {
    struct buffer text;
    ARRAY(struct suppression) rules;
    bool is_given;
    uint64_t blocks; /* of all that was left out, with what the matched blocks hold */
    uint64_t bytes;
};

/* Reads the file that the option `suppressions` names, if any. Free it whatever the result. */
bool suppressions_read(struct suppressions *suppressions, const json_t *values, struct error *err);
void suppressions_free(struct suppressions *suppressions);

bool suppressions_pattern_matches(const char *pattern, const char *text);
/* The first rule that matches one of the site's resolved `frames`, or NULL. */
struct suppression *suppressions_match(const struct suppressions *suppressions, const json_t *site);

/* If a file was given, adds `suppressed_blocks`, `suppressed_bytes` and the used `suppressions`. */
void suppressions_put(const struct suppressions *suppressions, json_t *result);
void suppressions_render(const json_t *result, struct buffer *out);
