#include "cli/symbols/package.h"

/* Windows keeps no list of which package a program came from. */
bool package_find(pid_t pid, const struct heap_module *module, struct buffer *out)
{
    (void)pid;
    (void)module;
    (void)out;
    return false;
}
