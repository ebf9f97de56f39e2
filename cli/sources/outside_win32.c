#include "cli/sources/outside.h"

struct source_target *outside_create(const struct process *process, bool force, struct error *err)
{
    (void)process;
    (void)force;
    error_set(err, ERROR_UNSUPPORTED, "a process cannot be read from outside on Windows");
    error_hint(err, "leave --outside out, and hpcmd loads its agent");
    return NULL;
}
