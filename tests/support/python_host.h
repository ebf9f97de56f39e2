/* Runs tests/hosts/python/app.py, which can import the extension `forgetful`. */
#pragma once

#include "tests/support/owners.h"

#define PYTHON_HOSTS SOURCE_DIR "/tests/hosts/python"

/* `command` is an interpreter, perhaps with variables before it and options behind it. */
struct host python_start(const char *command);
/* Has the host evaluate this. */
void python_run(struct host *host, const char *expression);
