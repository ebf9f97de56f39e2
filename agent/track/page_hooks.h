/* Records where an allocator takes pages from the system other than by mmap(): it makes a part of
 * a reservation usable with mprotect(), or raises the program break. They count as mappings.
 * Linux only. One thread at a time, but for page_hooks_may_unwind().
 */
#pragma once

#include "common/heap/peek.h"

enum {
    PAGE_HOOKS_MODULES = 32
};

/* Records these calls of one module. */
bool page_hooks_watch(struct range module, struct error *err);
/* An allocator asks for pages under its locks, and a thread that holds the loader's lock may be
 * waiting for those. So where the unwinder needs that lock, as before glibc 2.35, no mapping that
 * the allocator's module makes is recorded. Returns whether they still are. */
bool page_hooks_note_allocator(struct range module);
/* For a hook: whether a call from this code may be recorded. */
bool page_hooks_may_unwind(const void *caller);
/* Forgets all modules. */
bool page_hooks_remove(struct error *err);
