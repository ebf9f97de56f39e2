/* jemalloc in a source: in a library or inside the program, with or without symbols. */
#pragma once

#include "common/allocators/jemalloc/walk.h"

struct jemalloc_arena {
    uint64_t number;
    uint64_t counter; /* where it counts its active pages */
    uint64_t hooks;   /* the address of its extent hooks */
};

/* One copy of jemalloc. */
struct jemalloc_copy {
    struct allocator allocator;
    struct image *image;
    const struct image_module *module;
    struct facts facts;
    ARRAY(struct jemalloc_arena) arenas; /* by number */
    bool knows_threads;                  /* `facts` has `state_offset` and `has_caches` */
    struct error failure;                /* why nothing is known, if `arenas` is empty */
};

/* jemalloc_linux.c. Starts `copy` anew. False if the module shows no arenas; its functions then
 * say why. Only a copy that `serves_malloc` can be walked, and a process has one. */
bool jemalloc_adopt(struct jemalloc_copy *copy, struct image *image,
                    const struct image_module *module, bool serves_malloc);

/* jemalloc_facts_linux.c. Given `image` and `module`, fills in the rest, but for `allocator`. */
bool jemalloc_find_facts(struct jemalloc_copy *copy, struct error *err);
/* jemalloc_stats_linux.c. A failure's message calls jemalloc "it". */
bool jemalloc_add_up(const struct jemalloc_copy *copy, struct heap_stats *stats, struct error *err);
