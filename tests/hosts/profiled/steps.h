/* A host that does the step named on each line, and answers "ok" or what went wrong. */
#pragma once

#include "tests/hosts/host.h"

/* A function that keeps its name and its frame. */
#define FRAME __attribute__((noinline)) static
#define CHECK(condition) ((condition) ? (void)0 : step_failed(#condition))
#define STEP(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

struct step {
    const char *name;
    void (*run)(void);
};

static inline void step_failed(const char *condition)
{
    host_say("not true: %s", condition);
    _exit(1);
}

__attribute__((always_inline)) static inline int steps_serve(const struct step *steps, size_t count)
{
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        size_t i = 0;
        while (i < count && strcmp(steps[i].name, line) != 0) {
            i++;
        }
        CHECK(i < count);
        steps[i].run();
        host_say("ok");
    }
    return 0;
}

#define SERVE(steps) steps_serve(steps, sizeof(steps) / sizeof(steps)[0])
