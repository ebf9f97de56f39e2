#include "agent/dispatch/handler.h"

const struct handler handler_heaps = {.run_in_snapshot = results_heaps, .walks_heap = true};
