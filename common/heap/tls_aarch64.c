/* The thread register points to the end of the block. Two words follow, and then the data. */
#include "common/heap/tls.h"

#include <pthread.h>

const uint64_t tls_block_alignment = 16;

static uint64_t block_bytes(void)
{
    return (uintptr_t)__builtin_thread_pointer() - (uintptr_t)pthread_self();
}

uint64_t tls_block_of(uint64_t thread_register)
{
    return thread_register - block_bytes();
}

uint64_t tls_table_slot(uint64_t pointer)
{
    return pointer + block_bytes();
}

struct range tls_extent(uint64_t pointer, uint64_t bytes)
{
    return (struct range){pointer, tls_table_slot(pointer) + 2 * sizeof pointer + bytes};
}

/* The head of an empty list points to itself. */
uint64_t tls_mark_offset(uint64_t robust_offset)
{
    return robust_offset < THREAD_BLOCK_BYTES ? robust_offset : 0;
}

struct range tls_of_program(uint64_t bytes, uint64_t alignment)
{
    uint64_t start = align_up(2 * sizeof(uint64_t), alignment);
    return (struct range){start, start + bytes};
}
