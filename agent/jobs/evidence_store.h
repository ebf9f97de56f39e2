/* A new set of evidence among the program's older ones: its name, its bounds, and their rotation.
 */
#pragma once

#include "agent/runtime/folder.h"
#include "common/buffer.h"

struct evidence_store {
    struct buffer path; /* of the new set */

    /* Private. */
    struct folder folder;
    set_list older; /* the last is the next to go */
    uint64_t older_bytes;
    uint64_t max_total_bytes;
    uint64_t bytes;
    uint64_t max_bytes;
    const char *bound; /* what `max_bytes` comes from */
    uint64_t file_bytes;
    uint64_t summary_bytes;
    bool is_summary;
    bool is_empty;
    uint64_t cached_bytes;
    uint64_t max_cached_bytes;
};

/* `superseded` is the path of a set that is the first to go, or NULL. `room_bytes` is the memory
 * that is left. Call evidence_store_close() whatever the result. */
bool evidence_store_open(struct evidence_store *store, const char *program, const char *superseded,
                         uint64_t room_bytes, struct error *err);
void evidence_store_close(struct evidence_store *store);

/* One file at a time. After a failure, discard it. */
bool evidence_store_create(struct evidence_store *store, const char *name, struct error *err);
bool evidence_store_write(struct evidence_store *store, const void *data, size_t size,
                          struct error *err);
bool evidence_store_commit(struct evidence_store *store, struct error *err);
void evidence_store_discard(struct evidence_store *store);
