/* The files that the agent's options name. Paths are UTF-8. */
#pragma once

#include "common/buffer.h"

/* A daemon changes its directory, so a relative path is resolved when it is given. "" stays as it
 * is. False if it does not fit. */
bool files_resolve(const char *path, char *out, size_t capacity);
/* Opens the file for this line only, so that it can be rotated and the host sees no descriptor. */
bool files_append(const char *path, const struct buffer *line);
/* To the host's standard error. */
void files_complain(const struct buffer *line);
