/* Walks a thread's Python frames, innermost first, in step with its native ones.
 *
 * One call of the interpreter's loop runs one or more frames: a *run*. From 3.10 on, each run keeps
 * a structure on the C stack, whose address tells which native frame is its loop. Nothing here
 * locks or allocates.
 */
#pragma once

#include "common/runtimes/frames/cpython.h"
#include "common/runtimes/frames/frame.h"

struct cpython_walk {
    const struct cpython *python;
    struct checked *memory;
    uint64_t frame;     /* the next one; 0 after the last */
    uint64_t mark;      /* of the next frame's run on the C stack, or 0 */
    uint64_t code_type; /* once it was seen */
    unsigned steps;
    bool is_at_end_of_run;
    bool is_broken; /* it ended at something that is no frame */
};

/* `state` is a PyThreadState, or 0 for none. */
void cpython_walk_begin(struct cpython_walk *walk, const struct cpython *python,
                        struct checked *memory, uint64_t state);
/* Whether the next run takes the place of the native frame at `pc`, which has this much of the
 * stack. */
bool cpython_walk_is_due(const struct cpython_walk *walk, uint64_t pc, struct range stack);
/* Gives the run's next frame. After false, it goes on with the next run. */
bool cpython_walk_next(struct cpython_walk *walk, struct frame_text *text);
