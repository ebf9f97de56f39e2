/* The compiler reads this before every source of the Windows build. */
/* Not "#pragma once", which does not hold when this file itself is checked. */
#ifndef PRELUDE_WIN32_H
#define PRELUDE_WIN32_H

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define _WIN32_WINNT 0x0602
#define __USE_MINGW_ANSI_STDIO 1
#define _FILE_OFFSET_BITS 64
/* mingw's has 64 bits, and a process id has 32. */
#define _PID_T_
typedef int _pid_t;
typedef int pid_t;
/* Reading the system's headers takes most of the time to compile or check a file. These are the
 * guards of those that we never use: the vector intrinsics of gcc and clang, parts of <windows.h>,
 * and the functions that end in _s. */
#define _X86INTRIN_H_INCLUDED
#define _EMMINTRIN_H_INCLUDED
#define __X86INTRIN_H
#define __EMMINTRIN_H
#define _INC_VIRTDISK
#define _WINNETWK_
#define _WINREG_
#define _WINUSER_
#define __STRALIGN_H_
#define _INC_STDIO_S
#define _INC_STDLIB_S
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOSERVICE
#define NOMCX
#define NOIME
#define UNICODE

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <winerror.h>

/* mingw's is 260, and our paths are UTF-8. */
#undef PATH_MAX
#define PATH_MAX 4096

/* To gcc, "printf" means Microsoft's, which mingw replaces with one that follows the standard. */
#define PRINTF_STYLE __MINGW_PRINTF_FORMAT

/* These would replace the members of enum error_code in silence. */
enum {
    WINDOWS_ERROR_BUSY = ERROR_BUSY,
    WINDOWS_ERROR_TIMEOUT = ERROR_TIMEOUT
};
#undef ERROR_BUSY
#undef ERROR_TIMEOUT

/* What mingw's <string.h> lacks; see string_win32.c. */
char *strsep(char **rest, const char *delimiters);
void *memmem(const void *bytes, size_t size, const void *wanted, size_t wanted_size);
void *memrchr(const void *bytes, int wanted, size_t size);
char *strcasestr(const char *text, const char *wanted);

#endif
