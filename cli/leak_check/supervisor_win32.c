#include "cli/leak_check/supervisor.h"

bool supervisor_run(program_launcher *launch, char **program, const char *options,
                    const json_t *values, struct error *err)
{
    (void)launch;
    (void)program;
    (void)options;
    (void)values;
    error_set(err, ERROR_UNSUPPORTED, "--leak-check works only on Linux");
    return error_hint(err, "check the running process with: hpcmd PID leaks --fail");
}
