/* Finds a copy of jemalloc in a library or inside the program, with no symbols and no call. */
#pragma once

#include "common/allocators/jemalloc/walk.h"

struct jemalloc_arena {
    uint64_t number;
    uint64_t counter; /* where it counts its active pages */
    uint64_t hooks;   /* the address of its extent hooks */
};

struct jemalloc_found {
    struct image *image;
    const struct image_module *module;
    struct facts facts;
    ARRAY(struct jemalloc_arena) arenas; /* by number */
    bool has_started;                    /* its table of size classes is filled in */
    bool knows_threads;                  /* `facts` tells where the threads' caches are */
};

/* `copy` starts zeroed but for `image` and `module`. Call jemalloc_forget() whatever the result. */
bool jemalloc_search(struct jemalloc_found *copy, struct error *err);
bool jemalloc_walk_found(const struct jemalloc_found *copy, const struct heap_visitor *visitor,
                         struct walk_totals *totals, struct error *err);
void jemalloc_forget(struct jemalloc_found *copy);
