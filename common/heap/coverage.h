/* What a list of blocks covers, and what else the process has. */
#pragma once

#include "common/heap/roots.h"

enum {
    MAX_UNLISTED_HEAPS = 16
};

struct heap_name {
    const char *allocator;
    const char *module; /* its file's name, or NULL */
};

struct coverage {
    struct heap_name listed;
    struct heap_name unlisted[MAX_UNLISTED_HEAPS];
    size_t unlisted_count;
    /* Resident, private, anonymous, and neither in the listed heap, nor a stack, nor the agent's.
     * It may be FIGURE_UNKNOWN. */
    uint64_t unexamined_bytes;
};

/* Fills in what the platform can know, given `listed.allocator`. `tracked` has the blocks that lie
 * within the roots. It calls nothing of the host's. */
void coverage_find(struct coverage *coverage, const struct image *image, const root_list *roots,
                   const range_list *tracked, uint64_t listed_bytes);
/* Linux only. The allocator other than a C library's that the module has, or NULL. */
const char *coverage_identify(const struct image *image, const struct image_module *module,
                              bool by_messages);
/* Linux only. False if the module's globals are too few for jemalloc's. */
bool coverage_has_room_for_jemalloc(const struct image_module *module);
