#include "agent/dispatch/handler.h"

/* This is what one runs on a process that is stuck in malloc. */
const struct handler handler_threads = {.run_in_snapshot = results_threads,
                                        .journal.spares_allocator = true};
