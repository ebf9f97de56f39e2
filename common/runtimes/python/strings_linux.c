/* Reads names. It follows Include/cpython/unicodeobject.h. */
#include <string.h>

#include "common/allocators/probe.h"
#include "common/runtimes/python/reader.h"
#include "common/text.h"

enum {
    MAX_CHARACTERS = 200,
    STR_STATE = 32,
    /* Of the state: */
    INTERNED = 3,
    KIND_SHIFT = 2,
    KIND_MASK = 7,
    COMPACT = 1 << 5,
    ASCII = 1 << 6
};

struct string {
    uint32_t state;
    uint64_t data;
    uint64_t length;
    uint64_t unit_bytes;
};

uint64_t strings_header_bytes(const struct reader *reader, uint64_t object, uint64_t room)
{
    const struct python_offsets *offsets = reader->build.offsets;
    if (room < offsets->ascii_bytes) {
        return 0;
    }
    uint32_t state = peek_int(object + STR_STATE);
    uint64_t bytes = (state & ASCII) != 0 ? offsets->ascii_bytes : offsets->compact_bytes;
    if ((state & COMPACT) == 0) {
        return room >= (uint64_t)offsets->compact_bytes + WORD ? offsets->compact_bytes + WORD : 0;
    }
    return bytes < room && peek_word(object + OB_SIZE) < room - bytes ? bytes : 0;
}

static bool open_string(const struct reader *reader, uint64_t object, struct string *string)
{
    const struct python_build *build = &reader->build;
    if (object % WORD != 0 ||
        !probe_has_memory(build->image, object, build->offsets->ascii_bytes, PROBE_PRIVATE) ||
        peek_word(object + OB_TYPE) != reader->str_class) {
        return false;
    }
    uint32_t state = peek_int(object + STR_STATE);
    *string = (struct string){state,
                              object + ((state & ASCII) != 0 ? build->offsets->ascii_bytes
                                                             : build->offsets->compact_bytes),
                              peek_word(object + OB_SIZE), state >> KIND_SHIFT & KIND_MASK};
    return (state & COMPACT) != 0 && string->length <= MAX_CHARACTERS &&
           string->unit_bytes <= sizeof(uint32_t) &&
           probe_has_memory(build->image, string->data, string->length * string->unit_bytes,
                            PROBE_PRIVATE);
}

static char *put_utf8(char *at, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *at++ = (char)(leads[more] | (point >> 6 * more & 0x7f));
    while (more-- > 0) {
        *at++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    }
    return at;
}

static const char *keep_printable(struct reader *reader, const char *text, size_t length)
{
    struct buffer printable = {0};
    text_append_printable(&printable, text, length);
    const char *kept = layouts_keep_text(reader->layouts, buffer_text(&printable));
    buffer_free(&printable);
    return kept;
}

static const char *decode(struct reader *reader, uint64_t object, const struct string *string)
{
    struct layouts *layouts = reader->layouts;
    uint64_t *known = id_map_slot(&reader->texts, object);
    if (known != NULL && *known == 0) {
        char text[MAX_CHARACTERS * sizeof(uint32_t)];
        char *end = text;
        for (uint64_t i = 0; i < string->length; i++) {
            uint32_t point = 0;
            peek_copy(&point, string->data + i * string->unit_bytes, string->unit_bytes);
            end = put_utf8(end, point);
        }
        keep_printable(reader, text, (size_t)(end - text));
        *known = layouts->texts.count;
    }
    layouts->failed |= known == NULL;
    return known == NULL || layouts->failed ? NULL : layouts->texts.items[*known - 1];
}

const char *strings_text(struct reader *reader, uint64_t object)
{
    struct string string;
    return open_string(reader, object, &string) ? decode(reader, object, &string) : NULL;
}

static bool is_identifier(const char *text)
{
    for (const char *at = text; *at != '\0'; at++) {
        bool is_letter = (*at | ' ') >= 'a' && (*at | ' ') <= 'z';
        bool is_digit = *at >= '0' && *at <= '9';
        if (!is_letter && *at != '_' && (*at & 0x80) == 0 && (!is_digit || at == text)) {
            return false;
        }
    }
    return text[0] != '\0';
}

/* The compiler and setattr() intern a name. A key that has come from data is not interned. */
const char *strings_name(struct reader *reader, uint64_t object)
{
    struct string string;
    if (!open_string(reader, object, &string) || (string.state & INTERNED) == 0) {
        return NULL;
    }
    const char *text = decode(reader, object, &string);
    return text != NULL && is_identifier(text) &&
                   !(text_starts_with(text, "__") && text_ends_with(text, "__"))
               ? text
               : NULL;
}

bool strings_equal(struct reader *reader, uint64_t object, const char *text)
{
    struct string string;
    return open_string(reader, object, &string) && string.unit_bytes == 1 &&
           string.length == strlen(text) &&
           memcmp(peek_view(string.data, string.length), text, string.length) == 0;
}

const char *strings_native(struct reader *reader, uint64_t address)
{
    char text[MAX_CHARACTERS];
    for (size_t length = 0;
         length < sizeof text &&
         probe_has_memory(reader->build.image, address + length, 1, PROBE_PRIVATE);
         length++) {
        peek_copy(&text[length], address + length, 1);
        if (text[length] == '\0') {
            return length > 0 ? keep_printable(reader, text, length) : NULL;
        }
    }
    return NULL;
}
