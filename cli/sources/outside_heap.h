/* Tells from outside whether glibc's heap is in the midst of a change. It uses the heap engine. */
#pragma once

#include "cli/attach/target.h"
#include "cli/sources/source.h"

struct outside_heap {
    struct source *source;
    const struct target *target;
    bool is_readable; /* the engine knows the allocator */
    bool has_arenas;  /* and it is glibc's */
    struct range malloc_code;
    unsigned looks;
    ARRAY(uint64_t) locked; /* the arenas, at the last look */
};

/* While the process runs. Set `source` and `target` first. */
bool outside_heap_probe(struct outside_heap *heap, struct error *err);
/* By what the source shows now. False also if its map lacks an arena. */
bool outside_heap_is_unlocked(struct outside_heap *heap);
/* For a stopped thread. `heap` is a struct outside_heap. */
bool outside_heap_is_in_malloc(const struct host_thread *thread, void *heap);
/* The same, and it also has the address of a locked arena at hand. */
bool outside_heap_may_hold_lock(const struct host_thread *thread, void *heap);
/* True if the process has one thread, which then takes no lock, and that may be in malloc(). */
bool outside_heap_has_lone_user(struct outside_heap *heap);
