/* Between our UTF-8 and the UTF-16 of Windows, and its errors in words. */
#pragma once

#include <windows.h>

#include "common/error.h"

/* Both are from memory_alloc(), and NULL when out of memory. What is malformed becomes U+FFFD. */
wchar_t *text_to_wide(const char *text);
char *text_from_wide(const wchar_t *wide);

/* As error_errno(), for GetLastError(), which it keeps. */
bool error_windows(struct error *err, enum error_code code, const char *format, ...)
    PRINTF_LIKE(3, 4);
