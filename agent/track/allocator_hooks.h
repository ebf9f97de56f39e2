/* Records blocks through the hooks that jemalloc and gperftools' tcmalloc offer, for a copy whose
 * calls pass no import table. Linux only. One thread at a time.
 */
#pragma once

#include <stdatomic.h>

#include "agent/allocators/copies.h"

/* It must last for good: a call that was given up may still end, and write to it. */
struct allocator_hooks {
    const struct copy *copy;
    bool serves_malloc;
    atomic_bool is_installed;
    /* Why it is not, as in "it has no hooks". */
    const char *_Atomic obstacle;
    void *handle;               /* jemalloc's */
    copy_function *changers[4]; /* tcmalloc's functions that add and remove a hook */
};

/* Afterwards either `is_installed` or `obstacle` is set. */
void allocator_hooks_install(struct allocator_hooks *hooks);
bool allocator_hooks_remove(struct allocator_hooks *hooks, struct error *err);
