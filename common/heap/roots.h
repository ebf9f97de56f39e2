/* Divides a snapshot's memory into what can keep a block alive and what cannot.
 *
 * All that the program can write is a root, but for the allocator's memory, the agent's, and the
 * part of each stack that lies beyond its pointer. Where the blocks come from the profiler, the
 * allocator's memory is a root too, and heap_next_root_part() leaves out the blocks in it.
 */
#pragma once

#include "common/heap/index.h"

struct root_range {
    struct range range;
    enum root_kind kind;
    const struct host_thread *thread; /* for frames, which have one range a stack, and TLS */
    const char *name;                 /* for mappings, and a runtime's variables */
};

typedef ARRAY(struct root_range) root_list;

static inline bool roots_is_variable(const struct root_range *root)
{
    return root->name != NULL && root->kind != ROOT_MAPPING;
}

/* The ranges do not overlap, except that each thread's registers are listed where we keep them. */
bool roots_find(const struct image *image, const struct block_index *index, root_list *roots,
                struct error *err);
