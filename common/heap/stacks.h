/* Unwinds a thread of a snapshot by the modules' unwind tables; no frame pointers are needed. */
#pragma once

#include "common/heap/image.h"
#include "common/heap/registers.h"

enum {
    STACK_MAX_FRAMES = 512
};

struct stack_frame {
    uint64_t pc;                      /* inside the instruction that is running or calling */
    uint64_t sp;                      /* may be a guess, above code without unwind tables */
    struct frame_registers registers; /* never a guess */
};

struct stack {
    struct stack_frame frames[STACK_MAX_FRAMES]; /* innermost first */
    size_t depth;
    bool complete; /* it reached the thread's first function */
};

void stacks_unwind(const struct image *image, const struct host_thread *thread,
                   struct stack *stack);
