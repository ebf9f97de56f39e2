/* What threads that no longer run have left in a snapshot: glibc keeps their stacks for new ones,
 * and a forked child inherits those of all its parent's threads.
 */
#pragma once

#include "common/heap/image.h"

struct dead_thread {
    uint64_t pointer; /* the address of its control block */
    struct range stack;
    /* If not, the stack was the program's own, and it may have put the memory to another use. */
    bool is_kept_by_libc;
};

/* It may visit a thread twice. */
void dead_threads_each(const struct image *image,
                       void (*visit)(void *context, const struct dead_thread *thread),
                       void *context);
/* threads_find_stack() for the control block at `pointer`, which may be any address. */
bool dead_threads_find_stack(const struct image *image, uint64_t pointer, pid_t tid,
                             struct range *stack);
