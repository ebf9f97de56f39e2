/* Reading the host's memory by address. All heap walkers read through these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct range {
    uint64_t start;
    uint64_t end;
};

static inline bool range_holds(struct range range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

/* For memory that is known to be mapped, and in a snapshot, where a fault is survived. */
static inline void *peek_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Any readable address will do, whatever a sanitizer thinks of it. */
__attribute__((no_sanitize("address"))) static inline uint64_t peek_word(uint64_t address)
{
    return *(const volatile uint64_t *)peek_pointer(address);
}

static inline uint32_t peek_int(uint64_t address)
{
    return *(const volatile uint32_t *)peek_pointer(address);
}

/* Whether the word at `address` can be read at this moment. Keeps errno. */
bool peek_is_readable(uint64_t address);

/* Reads memory that a running thread may unmap at any moment, by passing it through a pipe. */
struct peek_pipe {
    int ends[2];
};

bool peek_pipe_open(struct peek_pipe *pipe, struct error *err);
/* `size` is at most 256. */
bool peek_pipe_read(const struct peek_pipe *pipe, uint64_t address, void *out, size_t size);
void peek_pipe_close(struct peek_pipe *pipe);
