/* The bytes of a dump, plain or gzipped. After the first failure every number reads as 0, so a
 * reader checks `failed` when it suits.
 */
#pragma once

#include <stdint.h>
#include <string.h>
#include <zlib.h>

#include "common/error.h"

enum {
    INPUT_TAKE_BYTES = 64 * 1024,
    INPUT_BUFFER_BYTES = 4 * INPUT_TAKE_BYTES,
};

struct input {
    const char *path;
    gzFile file;
    uint8_t *data;
    size_t at;
    size_t size;
    uint64_t before; /* bytes that came before `data` */
    bool failed;
    struct error failure;
};

/* "-" is standard input. Call input_close() whether or not this fails. */
void input_open(struct input *input, const char *path);
void input_close(struct input *input);

/* These keep the first failure, and return false. */
bool input_fail(struct input *input, const struct error *err);
bool input_damaged(struct input *input, const char *problem);
bool input_no_memory(struct input *input);

/* Makes up to `size` bytes ready at data + at, and says how many are. */
size_t input_peek(struct input *input, size_t size);
/* As input_peek(), but too few are a failure, and zeros then stand in. */
void input_demand(struct input *input, size_t size);
void input_skip(struct input *input, uint64_t size);

static inline uint64_t input_position(const struct input *input)
{
    return input->before + input->at;
}

/* The next `size` bytes, at most INPUT_TAKE_BYTES. They last until the next call. */
static inline const uint8_t *input_take(struct input *input, size_t size)
{
    if (input->size - input->at < size) {
        input_demand(input, size);
    }
    input->at += size;
    return input->data + input->at - size;
}

static inline uint64_t input_decode(const uint8_t *bytes, size_t size)
{
    uint64_t swapped = 0;
    memcpy(&swapped, bytes, size);
    return __builtin_bswap64(swapped) >> (64 - 8 * size);
}

static inline uint64_t input_number(struct input *input, size_t size)
{
    return input_decode(input_take(input, size), size);
}
