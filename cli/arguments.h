/* The words after the target: a command, its FILE and its options. */
#pragma once

#include "common/array.h"
#include "protocol/commands.h"

typedef ARRAY(char *) word_list;

struct invocation {
    const struct command_spec *spec; /* NULL for a command that the table lacks */
    const char *name;
    const char *file; /* NULL if none */
    json_t *given;    /* the command's options, as far as they were given */
    json_t *common;
};

/* Moves the common options out of `words`, up to a "--", into `common`. Of the other words, the
 * one at `command_at` names the command. */
bool arguments_take_common(word_list *words, size_t command_at, json_t *common, struct error *err);
/* Reads `options` into `values`, and up to `capacity` other words into `operands`. */
bool arguments_parse(char *const *words, size_t count, const struct option_spec *options,
                     const char *owner, json_t *values, const char **operands, size_t capacity,
                     struct error *err);
/* `words` start with the command, and must outlive `invocation`. Free it whatever the result. */
bool arguments_read_invocation(word_list *words, const json_t *common,
                               struct invocation *invocation, struct error *err);
void arguments_free(struct invocation *invocation);
