#include "tests/fuzz/support/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "protocol/json.h"

void fuzz_claim(bool holds, const char *text, const char *file, int line)
{
    if (!holds) {
        dprintf(STDERR_FILENO, "%s:%d: not true: %s\n", file, line, text);
        abort();
    }
}

const char *fuzz_file(const void *data, size_t size)
{
    static int fd = -1;
    static char path[32];
    if (fd < 0) {
        fd = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    CLAIM(ftruncate(fd, 0) == 0 && pwrite(fd, data, size, 0) == (ssize_t)size);
    return path;
}

bool fuzz_is_safe_text(const struct buffer *text)
{
    const uint8_t *bytes = (const uint8_t *)buffer_text(text);
    for (size_t i = 0; i < text->size; i++) {
        bool is_high_control = bytes[i] == 0xc2 && bytes[i + 1] < 0xa0;
        if ((bytes[i] < ' ' && bytes[i] != '\n') || bytes[i] == 0x7f || is_high_control) {
            return false;
        }
    }
    json_t *string = json_stringn(buffer_text(text), text->size);
    json_decref(string);
    return string != NULL;
}
