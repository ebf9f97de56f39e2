/* The compiler reads this before every source of the Windows build. */
#pragma once

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define _WIN32_WINNT 0x0602
#define __USE_MINGW_ANSI_STDIO 1
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WIN32_LEAN_AND_MEAN
#define UNICODE

#include <stdio.h>
#include <winerror.h>

/* To gcc, "printf" means Microsoft's, which mingw replaces with one that follows the standard. */
#define PRINTF_STYLE __MINGW_PRINTF_FORMAT

/* These would replace the members of enum error_code in silence. */
enum {
    WINDOWS_ERROR_BUSY = ERROR_BUSY,
    WINDOWS_ERROR_TIMEOUT = ERROR_TIMEOUT
};
#undef ERROR_BUSY
#undef ERROR_TIMEOUT
