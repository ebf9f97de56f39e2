/* Stands between the host and its allocator, and its mmap(), while profiling. One thread at a
 * time. A hook stays callable for ever, since the host may have copied its address.
 */
#pragma once

#include "common/error.h"

/* What the hooks cannot see. */
struct hook_gaps {
    bool allocator_in_program; /* the program's own calls are not imports */
    bool refused_slots;
};

/* After sampler_open(), and not while they are installed. */
bool hooks_install(struct hook_gaps *gaps, struct error *err);
bool hooks_remove(struct error *err);
