#include "agent/dispatch/handler.h"

const struct handler handler_threads = {.run_in_snapshot = results_threads};
