/* A host that plays the scene named by its argument, and prints what it can observe. */
#pragma once

#include <errno.h>

#include "tests/hosts/host.h"

struct scene {
    const char *name;
    void (*play)(void);
};

/* Lets the test act. It needs no input and no descriptor, since some scenes have none to spare. */
static inline void checkpoint(void)
{
    host_say("checkpoint");
    while (unlink("go") != 0) {
        if (usleep(1000) != 0) {
            host_say("a sleep was interrupted");
        }
    }
}

static inline void say_result(const char *what, long result)
{
    host_say("%s: %s", what, result >= 0 ? "ok" : strerrorname_np(errno));
}

static inline int play_scene(const struct scene *scenes, const char *name)
{
    for (; scenes->name != NULL; scenes++) {
        if (name != NULL && strcmp(scenes->name, name) == 0) {
            scenes->play();
            return 0;
        }
    }
    return 92;
}

/* So much that a dump with contents cannot fit into the pipe and the socket. */
static inline void fill_heap(void)
{
    for (int i = 0; i < 256; i++) {
        host_keep(memset(host_keep(malloc(32768)), 'x', 32768));
    }
}
