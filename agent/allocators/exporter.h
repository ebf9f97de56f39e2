/* Which module a call of a function ends up in. For a thread of the host. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>

/* The first module in the loader's order that defines it. Neither the function's address nor
 * dlsym() can tell: a program that is not position-independent and takes that address makes its own
 * stub the answer for everyone. */
bool exporter_find(const char *function, Dl_info *module);

/* In the agent's constructor, unless it was attached. */
void exporter_note_first_modules(void);
/* Any thread. True if the module was loaded before main(), and so stays. False if that is unknown.
 */
bool exporter_came_with_program(uint64_t bias);
