/* Writes one set of evidence, cheapest part first, in steps between which clients have their turns.
 */
#pragma once

#include "common/os/usage.h"

struct crossing {
    uint64_t level_bytes;
    uint64_t threshold_bytes;
    uint64_t percent; /* of the cgroup's limit; 0 where the level is the process's RSS and swap */
    struct usage usage;
    bool is_retry; /* the last set was of this crossing too, and was cut short */
};

void evidence_begin(const struct crossing *crossing);
bool evidence_is_running(void);
/* Every few milliseconds while it runs. False once it has ended. */
bool evidence_step(void);
/* Ends it with the files that are whole. */
void evidence_cancel(void);
/* In a forked child. */
void evidence_forget(void);
