#include "common/text.h"

#include <stdint.h>
#include <string.h>

#include "common/memory.h"
#include "common/os/system.h"

static bool is_printable(uint32_t point)
{
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    bool surrogate = point >= 0xd800 && point < 0xe000;
    return !control && !reorders && !surrogate && point <= 0x10ffff;
}

/* The length of the printable character at `bytes`, or 0. libc's decoders follow the host's
 * locale and allocate from its heap. */
static size_t printable_length(const unsigned char *bytes, size_t size)
{
    static const uint32_t min_points[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80) {
        return is_printable(bytes[0]) ? 1 : 0;
    }
    size_t length = (size_t)__builtin_clz(~((unsigned)bytes[0] << 24));
    if (length < 2 || length > 4 || length > size) {
        return 0;
    }
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) {
            return 0;
        }
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    return point >= min_points[length] && is_printable(point) ? length : 0;
}

void text_append_printable(struct buffer *out, const char *bytes, size_t size)
{
    size_t copied = 0;
    for (size_t at = 0; at < size;) {
        size_t length = printable_length((const unsigned char *)bytes + at, size - at);
        if (length == 0) {
            buffer_append(out, bytes + copied, at - copied);
            buffer_printf(out, "\\x%02x", (unsigned char)bytes[at]);
            copied = ++at;
        }
        at += length;
    }
    buffer_append(out, bytes + copied, size - copied);
}

char *text_copy_bytes(const char *bytes, size_t size)
{
    char *copy = memory_alloc(size + 1);
    if (copy != NULL) {
        memcpy(copy, bytes, size);
    }
    return copy;
}

char *text_copy(const char *text)
{
    return text_copy_bytes(text, strlen(text));
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

static int fold(char letter)
{
    if (letter >= 'A' && letter <= 'Z') {
        return letter - 'A' + 'a';
    }
    return letter == '-' ? '_' : letter;
}

bool text_same_name(const char *left, const char *right)
{
    while (*left != '\0' && fold(*left) == fold(*right)) {
        left++;
        right++;
    }
    return *left == *right;
}

const char *text_base_name(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && !system_is_separator(name[-1])) {
        name--;
    }
    return name;
}

char *text_trim(char *text)
{
    static const char space[] = " \t\r\n";
    text += strspn(text, space);
    size_t length = strlen(text);
    while (length > 0 && strchr(space, text[length - 1]) != NULL) {
        text[--length] = '\0';
    }
    return text;
}

char *text_next_line(char **cursor)
{
    return *cursor == NULL || **cursor == '\0' ? NULL : strsep(cursor, "\n");
}
