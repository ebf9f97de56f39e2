/* The tables of lines follow Objects/lnotab_notes.txt and, from 3.11, Objects/locations.md. */
#include "common/runtimes/frames/cpython_code.h"

enum {
    OBJECT_LENGTH = 16,
    BYTES_DATA = 32,
    STRING_STATE = 32,
    STRING_IS_COMPACT = 1 << 5,
    STRING_IS_ASCII = 1 << 6,
    MAX_CHARACTERS = 300,
    NO_LINE_IN_3_10 = -128,
};

enum location_kind {
    LOCATION_SAME_LINE = 10, /* the next two are one and two lines on */
    LOCATION_NO_COLUMNS = 13,
    LOCATION_LONG = 14,
    LOCATION_NONE = 15,
};

struct table {
    const uint8_t *at;
    const uint8_t *end;
};

static int64_t line_in_3_9(struct table table, int64_t line, int64_t index)
{
    for (int64_t start = 0; table.end - table.at >= 2; table.at += 2) {
        start += table.at[0];
        if (start > 2 * index) {
            break;
        }
        line += (int8_t)table.at[1];
    }
    return line;
}

static int64_t line_in_3_10(struct table table, int64_t line, int64_t index)
{
    for (int64_t end = 0; table.end - table.at >= 2; table.at += 2) {
        bool has_line = (int8_t)table.at[1] != NO_LINE_IN_3_10;
        end += table.at[0];
        line += has_line ? (int8_t)table.at[1] : 0;
        if (end > 2 * index) {
            return has_line ? line : 0;
        }
    }
    return 0;
}

static int64_t read_signed(struct table table)
{
    uint32_t number = 0;
    for (unsigned shift = 0; table.at < table.end && shift < 32; shift += 6) {
        number |= (uint32_t)(*table.at & 63) << shift;
        if ((*table.at++ & 64) == 0) {
            break;
        }
    }
    return (number & 1) != 0 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

/* Only the first byte of an entry has its top bit set. */
static int64_t line_by_locations(struct table table, int64_t line, int64_t index)
{
    while (table.at < table.end) {
        unsigned first = *table.at++;
        if (first < 128) {
            continue;
        }
        unsigned kind = first >> 3 & 15;
        if (kind == LOCATION_NO_COLUMNS || kind == LOCATION_LONG) {
            line += read_signed(table);
        } else if (kind > LOCATION_SAME_LINE && kind != LOCATION_NONE) {
            line += kind - LOCATION_SAME_LINE;
        }
        index -= (first & 7) + 1;
        if (index < 0) {
            return kind != LOCATION_NONE ? line : 0;
        }
    }
    return 0;
}

static uint32_t find_line(const struct cpython *python, struct checked *memory, uint64_t code,
                          int64_t index)
{
    int64_t line = checked_int(memory, code + python->layout.code.first_line);
    uint64_t object = checked_word(memory, code + python->layout.code.lines);
    uint64_t size = checked_word(memory, object + OBJECT_LENGTH);
    const uint8_t *bytes = checked_view(memory, object + BYTES_DATA, size);
    if (bytes == NULL) {
        return 0;
    }
    struct table table = {bytes, bytes + size};
    if (index >= 0 && python->minor == 9) {
        line = line_in_3_9(table, line, index);
    } else if (index >= 0 && python->minor == 10) {
        line = line_in_3_10(table, line, index);
    } else if (index >= 0) {
        line = line_by_locations(table, line, index);
    }
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

static void add_character(struct frame_text *text, uint32_t character)
{
    /* In a file's name, these stand for bytes that are not UTF-8. */
    bool is_byte = character < 0x80 || (character >= 0xdc80 && character <= 0xdcff);
    unsigned more = is_byte ? 0 : 1U + (character >= 0x800) + (character >= 0x10000);
    uint8_t bytes[4] = {(uint8_t)(is_byte ? character : 0xff80U >> more | character >> 6 * more)};
    for (unsigned i = 1; i <= more; i++) {
        bytes[i] = (uint8_t)(0x80 | (character >> 6 * (more - i) & 63));
    }
    frame_text_add(text, bytes, more + 1);
}

/* Of a long string it takes the end, which tells more of a path. */
static bool add_string(const struct cpython *python, struct checked *memory, uint64_t string,
                       struct frame_text *text)
{
    uint64_t state = checked_number(memory, string + STRING_STATE, 1);
    uint64_t length = checked_word(memory, string + OBJECT_LENGTH);
    size_t width = state >> 2 & 7;
    if (width != 1 && width != 2 && width != 4) {
        return false;
    }
    /* An instance of a subclass keeps its characters elsewhere. */
    if ((state & STRING_IS_COMPACT) == 0) {
        frame_text_add(text, "?", 1);
        return true;
    }
    bool is_ascii = (state & STRING_IS_ASCII) != 0;
    size_t count = min_u64(length, is_ascii ? MAX_CHARACTERS : MAX_CHARACTERS / 2);
    uint64_t start = string + (is_ascii ? python->layout.string.ascii_bytes
                                        : python->layout.string.compact_bytes);
    const uint8_t *bytes = checked_view(memory, start + (length - count) * width, count * width);
    if (bytes == NULL) {
        return false;
    }
    frame_text_add(text, "...", count < length ? 3 : 0);
    frame_text_add(text, bytes, is_ascii ? count : 0);
    for (size_t i = 0; !is_ascii && i < count; i++) {
        uint32_t character = 0;
        memcpy(&character, bytes + i * width, width);
        add_character(text, character);
    }
    return true;
}

bool cpython_code_describe(const struct cpython *python, struct checked *memory, uint64_t code,
                           int64_t index, struct frame_text *text)
{
    text->size = 0;
    if (!add_string(python, memory, checked_word(memory, code + python->layout.code.name), text)) {
        return false;
    }
    frame_text_end_function(text);
    if (!add_string(python, memory, checked_word(memory, code + python->layout.code.file), text)) {
        return false;
    }
    frame_text_end(text, find_line(python, memory, code, index));
    return true;
}
