/* Finds the leaks in a snapshot of a process that is ending, and sends them by allocation stack. */
#pragma once

#include <ucontext.h>

#include "common/heap/image.h"
#include "protocol/json.h"

/* The thread that ends the process, as it came into the agent. */
struct ending {
    uint64_t ticket;
    pid_t tid;
    ucontext_t context;
    struct range exit_code; /* of the C library's exit() */
};

/* In the snapshot. `result` is scratch. */
bool report_send(struct image *image, const struct ending *ending, json_t *result,
                 struct error *err);
