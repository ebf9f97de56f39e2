/* Names of files as Windows takes them. */
#pragma once

#include <stdbool.h>
#include <wchar.h>

/* The absolute name, in the form that has no limit of 260 characters. It is from memory_alloc(), or
 * NULL with the last error set. */
wchar_t *path_resolve(const char *path);
/* Whether such a name is a device's or a pipe's, as that of NUL is. */
bool path_is_device(const wchar_t *resolved);
