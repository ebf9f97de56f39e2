/* Who may read what the agent knows: the process's user, administrators and the system. */
#pragma once

#include <windows.h>

#include "common/error.h"

struct identity {
    _Alignas(void *) BYTE user[SECURITY_MAX_SID_SIZE];
    DWORD integrity;
};

/* Points into itself. */
struct access {
    SECURITY_ATTRIBUTES attributes;
    SECURITY_DESCRIPTOR descriptor;
    struct identity own;
    _Alignas(void *) BYTE list[512];
};

/* `attributes` then makes an object that nobody else can open, and that no child inherits. */
bool access_describe(struct access *access, struct error *err);
/* For an impersonation token. An elevated process does not trust its user's ordinary ones. */
bool access_admits(const struct access *access, HANDLE token);
