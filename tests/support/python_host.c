#include "tests/support/python_host.h"

struct host python_start(const char *command)
{
    must_run("ln -sf " HOSTS "forgetful forgetful.abi3.so");
    return host_start(
        "PYTHONUTF8=1 PYTHONPATH=" PYTHON_HOSTS ":. %s -B -c 'import app; app.serve()'", command);
}

/* The host may still be on its way back from the answer, with objects that it is about to drop. */
void python_run(struct host *host, const char *expression)
{
    host_ask(host, expression);
    eventually(strstr(shell("cat /proc/%d/wchan", host->pid).out, "pipe") != NULL);
}
