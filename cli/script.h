/* The commands of a run: one from the command line, or those of a file given with -f. */
#pragma once

#include "cli/arguments.h"

struct script {
    ARRAY(struct invocation) steps;
    struct buffer text; /* the steps' words point into it */
};

/* Both check every command before any runs. Call script_free() whatever the result. */
bool script_from_words(struct script *script, word_list *words, const json_t *common,
                       struct error *err);
bool script_from_file(struct script *script, const char *path, const json_t *common,
                      struct error *err);
void script_free(struct script *script);
