/* A frame of Python or Java in a stack of addresses.
 *
 * Its name is a text such as "Cache.put (/srv/app.py:12)". In place of an address it has a hash of
 * that text, under a mark of its language in bits that no real address has. So it stays the same
 * frame whatever becomes of the code that it ran. Nothing here allocates.
 */
#pragma once

#include <string.h>

#include "common/array.h"

enum language {
    LANGUAGE_NATIVE,
    LANGUAGE_PYTHON,
    LANGUAGE_JAVA
};

enum {
    FRAME_LANGUAGE_SHIFT = 54,
    FRAME_FUNCTION_BYTES = 300,
    FRAME_TEXT_BYTES = 640,
    FRAME_LINE_BYTES = 24 /* for ":LINE)", and a word of zeros */
};

#define FRAME_PLACE_MARK " ("

struct frame_text {
    size_t size;
    char bytes[FRAME_TEXT_BYTES];
};

static inline enum language frame_language(uint64_t address)
{
    uint64_t mark = address >> FRAME_LANGUAGE_SHIFT;
    return mark <= LANGUAGE_JAVA ? (enum language)mark : LANGUAGE_NATIVE;
}

/* What does not fit is left off. */
static inline void frame_text_add(struct frame_text *text, const void *bytes, size_t size)
{
    size = min_u64(size, FRAME_TEXT_BYTES - FRAME_LINE_BYTES - text->size);
    memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
}

/* Between the function and its file. The first such mark must be this one. */
static inline void frame_text_end_function(struct frame_text *text)
{
    text->size = min_u64(text->size, FRAME_FUNCTION_BYTES);
    for (size_t i = 1; i < text->size; i++) {
        if (text->bytes[i] == '(' && text->bytes[i - 1] == ' ') {
            text->bytes[i - 1] = '_';
        }
    }
    frame_text_add(text, FRAME_PLACE_MARK, strlen(FRAME_PLACE_MARK));
}

/* After the file. A line of 0 is unknown. */
static inline void frame_text_end(struct frame_text *text, uint32_t line)
{
    text->bytes[text->size] = ':';
    text->size += line > 0;
    for (uint32_t rest = line; rest > 0; rest /= 10) {
        text->size++;
    }
    for (char *digit = text->bytes + text->size; line > 0; line /= 10) {
        *--digit = (char)('0' + line % 10);
    }
    text->bytes[text->size++] = ')';
    memset(text->bytes + text->size, 0, sizeof(uint64_t));
}

/* Of a text that was ended. */
static inline uint64_t frame_address(const struct frame_text *text, enum language language)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < text->size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text->bytes + at, sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    hash *= 0xd6e8feb86659fd93U;
    return (uint64_t)language << FRAME_LANGUAGE_SHIFT | hash >> (64 - FRAME_LANGUAGE_SHIFT);
}
