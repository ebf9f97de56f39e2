/* jemalloc in a source: in a library or inside the program, with or without symbols. */
#pragma once

#include "common/allocators/jemalloc/search.h"

/* One copy of jemalloc. */
struct jemalloc_copy {
    struct allocator allocator;
    struct jemalloc_found found;
    struct error failure; /* why nothing is known, if it has no arenas */
};

/* jemalloc_linux.c. Starts `copy` anew. False if the module shows no arenas; its functions then
 * say why. Only the one copy that `serves_malloc` has a `walk`. */
bool jemalloc_adopt(struct jemalloc_copy *copy, struct image *image,
                    const struct image_module *module, bool serves_malloc);

/* jemalloc_stats_linux.c. A failure's message calls jemalloc "it". */
bool jemalloc_add_up(const struct jemalloc_found *copy, struct heap_stats *stats,
                     struct error *err);
