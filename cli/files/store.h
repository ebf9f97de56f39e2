/* The platform's half of an output: where its bytes go. output->path is set. */
#pragma once

#include "cli/files/output.h"

/* Sets `fd` and `is_stream`. */
bool store_open(struct output *output, struct error *err);
/* For a sink whose context is the output. A stream cannot skip. */
bool store_write(void *context, const void *data, size_t size, struct error *err);
bool store_skip(void *context, uint64_t size, struct error *err);
/* Only for what is no stream. */
bool store_commit(struct output *output, struct error *err);
void store_close(struct output *output);

/* For the platforms: each returns false. */
static inline bool store_already_exists(const struct output *output, struct error *err)
{
    error_set(err, ERROR_IO, "%s already exists", output->path);
    return error_hint(err, "choose another name, or add --overwrite");
}

static inline bool store_hint_at_room(struct error *err)
{
    return error_hint(err,
                      "make room or choose another disk; a name that ends in .gz needs far less");
}
