/* A profile as a file. One that was compared with a baseline gives the changes. One that has
 * `of_owners` tells only what is live, and its frames are owners, with `path` and `about`. */
#pragma once

#include "cli/profile/profile.h"

bool formats_has_ending(const char *name);
/* Fails unless the name's ending chooses a format, or the name is "-". */
bool formats_check_name(const char *name, struct error *err);
/* Adds a note to `result` if other programs would misread the file. */
bool formats_write(struct output *output, json_t *result, enum measure ranking, struct error *err);

typedef bool format_writer(const json_t *result, enum measure ranking, struct sink sink,
                           struct error *err);
format_writer pprof_write;
format_writer folded_write;
format_writer flame_write;
