/* The functions of <string.h> that prelude_win32.h adds. */
#include <string.h>

char *strsep(char **rest, const char *delimiters)
{
    char *start = *rest;
    char *end = start != NULL ? strpbrk(start, delimiters) : NULL;
    if (end != NULL) {
        *end++ = '\0';
    }
    *rest = end;
    return start;
}

void *memmem(const void *bytes, size_t size, const void *wanted, size_t wanted_size)
{
    for (size_t at = 0; at + wanted_size <= size; at++) {
        if (memcmp((const char *)bytes + at, wanted, wanted_size) == 0) {
            return (char *)bytes + at;
        }
    }
    return NULL;
}

void *memrchr(const void *bytes, int wanted, size_t size)
{
    while (size-- > 0) {
        if (((const unsigned char *)bytes)[size] == (unsigned char)wanted) {
            return (char *)bytes + size;
        }
    }
    return NULL;
}

char *strcasestr(const char *text, const char *wanted)
{
    size_t length = strlen(wanted);
    for (; _strnicmp(text, wanted, length) != 0; text++) {
        if (*text == '\0') {
            return NULL;
        }
    }
    return (char *)text;
}
