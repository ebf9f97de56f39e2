/* The Python interpreter and the JVM whose frames the profiler reads, if the process has any. */
#pragma once

#include "common/range.h"
#include "protocol/json.h"

/* From a hook, when the process gives these pages back. */
void runtimes_note_unmapping(struct range pages);
/* Adds a note for each whose frames cannot be read. */
void runtimes_put_notes(json_t *result);
