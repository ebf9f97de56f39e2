#include "cli/dumps/input.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/files/streams.h"
#include "common/array.h"

bool input_fail(struct input *input, const struct error *err)
{
    if (!input->failed) {
        input->failure = *err;
        input->failed = true;
    }
    input->at = input->size;
    return false;
}

bool input_damaged(struct input *input, const char *problem)
{
    struct error err;
    error_set(&err, ERROR_BAD_FILE, "%.300s is damaged before byte %" PRIu64 ": %s", input->path,
              input_position(input), problem);
    return input_fail(input, &err);
}

bool input_no_memory(struct input *input)
{
    struct error err;
    error_no_memory(&err);
    return input_fail(input, &err);
}

static void fail_as_cut(struct input *input)
{
    struct error err;
    error_set(&err, ERROR_BAD_FILE, "%.300s is cut short: the dump stops after %" PRIu64 " bytes",
              input->path, input->before + input->size);
    error_hint(&err, "copy it again, or take a new dump");
    input_fail(input, &err);
}

void input_open(struct input *input, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    *input = (struct input){.path = is_stdin ? "standard input" : path,
                            .data = memory_alloc(INPUT_BUFFER_BYTES)};
    if (input->data == NULL) {
        input_no_memory(input);
        return;
    }
    input->file = gzdopen(is_stdin ? dup(STDIN_FILENO) : streams_open_to_read(path), "rb");
    if (input->file == NULL) {
        struct error err;
        error_errno(&err, ERROR_IO, "cannot open %.300s", input->path);
        input_fail(input, &err);
        return;
    }
    gzbuffer(input->file, INPUT_TAKE_BYTES);
}

void input_close(struct input *input)
{
    if (input->file != NULL) {
        gzclose(input->file);
    }
    memory_free(input->data);
}

static void check_stream(struct input *input)
{
    int cause = errno;
    int status = Z_OK;
    gzerror(input->file, &status);
    if (status == Z_ERRNO) {
        struct error err;
        errno = cause;
        error_errno(&err, ERROR_IO, "cannot read %.300s", input->path);
        input_fail(input, &err);
    } else if (status == Z_BUF_ERROR) {
        fail_as_cut(input);
    } else if (status == Z_MEM_ERROR) {
        input_no_memory(input);
    } else if (status != Z_OK) {
        input_damaged(input, "its gzip data is corrupt");
    }
}

size_t input_peek(struct input *input, size_t size)
{
    if (input->size - input->at < size && !input->failed) {
        memmove(input->data, input->data + input->at, input->size - input->at);
        input->before += input->at;
        input->size -= input->at;
        input->at = 0;
        int got = gzread(input->file, input->data + input->size,
                         (unsigned)(INPUT_BUFFER_BYTES - input->size));
        input->size += got > 0 ? (size_t)got : 0;
        check_stream(input);
    }
    return min_u64(size, input->size - input->at);
}

void input_demand(struct input *input, size_t size)
{
    if (input_peek(input, size) < size) {
        fail_as_cut(input);
        memset(input->data, 0, size);
        input->at = 0;
        input->size = size;
    }
}

void input_skip(struct input *input, uint64_t size)
{
    for (; size > 0 && !input->failed; size -= min_u64(size, INPUT_TAKE_BYTES)) {
        input_take(input, min_u64(size, INPUT_TAKE_BYTES));
    }
}
