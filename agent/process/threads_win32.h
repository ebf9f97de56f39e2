/* On Windows, a thread's `pointer` is the address of its TEB. */
#pragma once

#include "common/heap/threads.h"

enum {
    TEB_BYTES = 0x2000
};

struct thread_stack {
    uint64_t allocation; /* where its reserved pages begin; 0 if it is not known */
    struct range committed;
};

/* While the host is held still. A thread that runs a fiber has the fiber's. */
struct thread_stack threads_stack(const struct host_thread *thread);
