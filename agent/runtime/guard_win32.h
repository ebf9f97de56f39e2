/* Lets one thread read the memory of a host that is held still, and give up at any point. */
#pragma once

#include "common/error.h"

/* While the host runs: these two use its heap. */
bool guard_open(struct error *err);
void guard_close(void);

/* A protected page that `run` reads is opened for as long as it runs. Any other fault ends it, as
 * guard_give_up() does. */
bool guard_run(bool (*run)(void *context, struct error *err), void *context, struct error *err);
/* From `run`, under no lock. */
_Noreturn void guard_give_up(const struct error *cause);
