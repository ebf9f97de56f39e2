/* The single files of a set of evidence: read, shown, and turned into the formats of other tools.
 * Nothing in them is trusted.
 */
#pragma once

#include "cli/files/output.h"
#include "protocol/json.h"

/* Reads one of the JSON files. A profile gets its names, and is ranked. */
json_t *stored_read(const char *path, const json_t *values, struct error *err);
/* Renders all but the notes, which the caller appends. */
void stored_render(const json_t *stored, const json_t *values, struct buffer *out);
/* Writes a timeline, a profile or a heap capture in the format that the output's name chooses.
 * May add `notes` to `result`. */
bool stored_convert(const char *path, struct output *output, json_t *result, struct error *err);
