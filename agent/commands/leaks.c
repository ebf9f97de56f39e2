#include "agent/dispatch/handler.h"

const struct handler handler_leaks = {.run_in_snapshot = results_leaks, .walks_heap = true};
