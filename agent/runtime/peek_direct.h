/* peek.h for the agent, which reads the memory of its own process. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "common/range.h"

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

static inline void peek_prefetch(uint64_t address)
{
    __builtin_prefetch(peek_pointer(address));
}

static inline void peek_copy(void *out, uint64_t address, size_t size)
{
    memcpy(out, peek_pointer(address), size);
}

static inline size_t peek_length(uint64_t address, size_t room)
{
    return strnlen(peek_pointer(address), room);
}

static inline const void *peek_view(uint64_t address, size_t size)
{
    (void)size;
    return peek_pointer(address);
}

static inline const void *peek_keep(uint64_t address, size_t size)
{
    return peek_view(address, size);
}

static inline struct range peek_expose(const void *words, size_t size)
{
    return (struct range){(uintptr_t)words, (uintptr_t)words + size};
}

struct block_index;

static inline void peek_expect_marking(struct block_index *index)
{
    (void)index;
}

static inline uint64_t peek_to_mark(uint64_t address)
{
    return peek_word(address);
}

static inline void peek_prefetch_to_mark(uint64_t address)
{
    peek_prefetch(address);
}
