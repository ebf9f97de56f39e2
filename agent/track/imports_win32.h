/* Sends the modules' calls of some of ntdll's functions to others, and back. One thread at a time.
 *
 * It rewrites every import slot that holds such a function's address, under whatever name it was
 * imported. It also rewrites ntdll's exports, so that a DLL that is loaded later binds to the hook
 * by itself, before its first instruction runs.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct redirection {
    const char *name;
    uint64_t original;
    uint64_t hook;
};

/* Each time with the same list. `refused` counts the places that could not be changed. */
bool imports_redirect(const struct redirection *list, size_t count, size_t *refused,
                      struct error *err);
bool imports_restore(const struct redirection *list, size_t count, struct error *err);
