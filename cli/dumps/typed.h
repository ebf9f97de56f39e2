/* Gives a dump the types, members and owners that debug information knows.
 *
 * A block's type follows from the whole graph, but HPROF declares its classes first. So the blocks
 * wait in a temporary file while the graph is built. Without debug information they pass straight
 * to the writer.
 */
#pragma once

#include "cli/files/output.h"
#include "protocol/hprof/writer.h"
#include "protocol/json.h"

struct typed_dump;

/* Files are looked for as the process `pid` sees them. NULL when out of memory. */
struct typed_dump *typed_dump_new(struct hprof_writer *writer, const struct output *output,
                                  pid_t pid);
void typed_dump_free(struct typed_dump *dump);
/* In place of the writer's. */
struct heap_consumer typed_dump_consumer(struct typed_dump *dump);
/* After the end. If the dump lacks types that it might have had, this says why. */
void typed_dump_put_notes(const struct typed_dump *dump, json_t *result);
