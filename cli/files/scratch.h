/* A file without a name, for what is too large to keep in memory until it is needed again. */
#pragma once

#include "cli/files/output.h"

struct scratch {
    int fd;
    bool is_in_memory;
    uint64_t cached_bytes; /* written since the page cache was last emptied of it */
};

/* It lies beside the output or, for a stream, in the temporary folder. This fails where
 * `expected_bytes` would not fit. */
bool scratch_open(struct scratch *scratch, const struct output *beside, uint64_t expected_bytes,
                  struct error *err);
struct sink scratch_sink(struct scratch *scratch);
/* Passes on all that was written. */
bool scratch_replay(const struct scratch *scratch, struct sink sink, struct error *err);
/* After a successful open. */
void scratch_close(struct scratch *scratch);
