/* Writes a captured heap as HPROF, so that Java's heap tools show each block at its true size.
 * docs/hprof.md gives the mapping.
 */
#pragma once

#include "common/buffer.h"
#include "common/heap/catalog.h"
#include "common/sink.h"

/* What debug information adds to a dump. The catalog's types from `first_type` on are its work:
 * each stands for some of the blocks of a captured type, its origin. */
struct hprof_names {
    uint32_t first_type;
    const uint32_t *origins;
    const bool *has_debug_info; /* by module */
    const char *owners;         /* the owner tree, as JSON */
    /* Both append a name, or return false if they know none. */
    bool (*member)(const void *context, uint32_t type, uint64_t offset, struct buffer *out);
    bool (*global)(const void *context, uint64_t address, struct buffer *out);
    const void *context;
};

struct hprof_writer;

/* NULL when out of memory. */
struct hprof_writer *hprof_writer_new(struct sink sink);
void hprof_writer_free(struct hprof_writer *writer);
/* Before `begin`. `names` must last until `end`. */
void hprof_writer_use_names(struct hprof_writer *writer, const struct hprof_names *names);

struct heap_consumer hprof_writer_consumer(struct hprof_writer *writer);
