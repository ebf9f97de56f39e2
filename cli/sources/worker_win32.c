#include "cli/client/worker.h"

pid_t worker_start(struct source_target *target, struct endpoint *endpoint, struct error *err)
{
    (void)target;
    (void)endpoint;
    error_set(err, ERROR_UNSUPPORTED, "on Windows, hpcmd reads a process only through its agent");
    return 0;
}

void worker_stop(pid_t worker)
{
    (void)worker;
}

void worker_free_target(struct source_target *target)
{
    (void)target;
}
