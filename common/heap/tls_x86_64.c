/* The data lies below the block. The thread register points to the block, as does its first word.
 */
#include "common/heap/tls.h"

#include "common/array.h"

const uint64_t tls_block_alignment = 64;

uint64_t tls_block_of(uint64_t thread_register)
{
    return thread_register;
}

uint64_t tls_table_slot(uint64_t pointer)
{
    return pointer + sizeof pointer;
}

struct range tls_extent(uint64_t pointer, uint64_t bytes)
{
    return (struct range){pointer - min_u64(bytes, pointer), pointer + THREAD_BLOCK_BYTES};
}

uint64_t tls_mark_offset(uint64_t robust_offset)
{
    (void)robust_offset;
    return 0;
}

struct range tls_of_program(uint64_t bytes, uint64_t alignment)
{
    uint64_t start = -align_up(bytes, alignment);
    return (struct range){start, start + bytes};
}
