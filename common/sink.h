/* Somewhere to write a file's bytes: a socket, a file, an application's callback. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct sink {
    bool (*write)(void *context, const void *data, size_t size, struct error *err);
    /* A long run of zeros, which a file keeps as a hole. Optional; call it by sink_zeros(). */
    bool (*skip)(void *context, uint64_t size, struct error *err);
    void *context;
};

bool sink_zeros(const struct sink *sink, uint64_t size, struct error *err);
