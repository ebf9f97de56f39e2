/* What test hosts share. A host says "ready", answers each line of input, and ends with its input.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Neither of these allocates, so a host's heap holds only what the test put there. */
__attribute__((format(printf, 1, 2))) static inline void host_say(const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    line[length] = '\n';
    if (write(STDOUT_FILENO, line, (size_t)length + 1) != length + 1) {
        _exit(90);
    }
}

/* The next line without its newline, or NULL at the end. An EINTR ends the host with status 91. */
static inline const char *host_listen(void)
{
    static char line[256];
    size_t length = 0;
    ssize_t got = 0;
    while ((got = read(STDIN_FILENO, &line[length], 1)) == 1 && line[length] != '\n' &&
           length + 1 < sizeof line) {
        length++;
    }
    if (got < 0) {
        _exit(91);
    }
    line[length] = '\0';
    return got == 1 ? line : NULL;
}

/* Keeps the compiler from removing a block or the stores to it. */
static inline void *host_keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}
