/* For hosts that write down what a dump must show. tests/e2e/heap_dump.c reads the lines. */
#pragma once

#include <malloc.h>
#include <stdint.h>

#include "tests/hosts/host.h"
#include "tests/hosts/machine.h"

#define NOINLINE __attribute__((noinline))

static inline size_t size_of(void *block)
{
    return malloc_usable_size(block);
}

/* All of it is cleared, since a stale word would be a pointer. */
static inline void **fresh(size_t size)
{
    void *block = host_keep(malloc(size));
    return host_keep(memset(block, 0, size_of(block)));
}

static inline void record(const char *name, void *block, size_t retained, size_t pointers)
{
    host_say("block %s %p %zu %zu %zu", name, block, size_of(block), retained, pointers);
}

static inline void *leaf(const char *name, void *block)
{
    record(name, block, size_of(block), 0);
    return block;
}

/* Removes stale copies of pointers from the stack and from the registers that a call may change. */
__attribute__((unused)) static NOINLINE void scrub(void)
{
    char dead[32768];
    explicit_bzero(dead, sizeof dead);
    machine_clear_registers();
}
