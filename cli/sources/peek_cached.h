/* peek.h for the CLI, which reads a source through a small cache of its pages. */
#pragma once

#include <string.h>

#include "cli/sources/cache.h"
#include "cli/sources/shadow.h"

static inline uint64_t peek_word(uint64_t address)
{
    uint64_t word = 0;
    cache_read_small(&word, address, sizeof word);
    return word;
}

static inline uint32_t peek_int(uint64_t address)
{
    uint32_t number = 0;
    cache_read_small(&number, address, sizeof number);
    return number;
}

static inline void peek_prefetch(uint64_t address)
{
    (void)address;
}

static inline void peek_copy(void *out, uint64_t address, size_t size)
{
    cache_read(out, address, size);
}

static inline size_t peek_length(uint64_t address, size_t room)
{
    return cache_length(address, room);
}

static inline const void *peek_view(uint64_t address, size_t size)
{
    return cache_view(address, size);
}

static inline const void *peek_keep(uint64_t address, size_t size)
{
    return cache_keep(address, size);
}

static inline struct range peek_expose(const void *words, size_t size)
{
    return cache_expose(words, size);
}

static inline void peek_expect_marking(struct block_index *index)
{
    shadow_build(index);
}

static inline uint64_t peek_to_mark(uint64_t address)
{
    const struct shadow_group *group = shadow_group_of(address);
    return group != NULL ? shadow_word(group, address) : peek_word(address);
}

static inline void peek_prefetch_to_mark(uint64_t address)
{
    __builtin_prefetch(shadow_group_of(address));
}
