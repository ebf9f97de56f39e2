/* The host chooses the names of its modules. Opening one on a network share would sign us in to
 * that server, so only names that stay on this machine are followed. */
#pragma once

#include <stdbool.h>
#include <wchar.h>

/* Whether the file, and the debug files that dbghelp may look for beside it, are on a local drive
 * and behind no symbolic link. Finding out follows none. */
bool local_is_safe(const wchar_t *path);
