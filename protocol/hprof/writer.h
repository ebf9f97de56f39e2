/* Writes a captured heap as HPROF, so that Java's heap tools show each block at its true size.
 * docs/hprof.md gives the mapping.
 */
#pragma once

#include "common/heap/catalog.h"
#include "common/sink.h"

struct hprof_writer;

/* NULL when out of memory. */
struct hprof_writer *hprof_writer_new(struct sink sink);
void hprof_writer_free(struct hprof_writer *writer);

struct heap_consumer hprof_writer_consumer(struct hprof_writer *writer);
