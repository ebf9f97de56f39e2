/* Where glibc puts a thread's control block and its thread-local data. A thread's `pointer` is the
 * address of the block, as pthread_self() gives it.
 */
#pragma once

#include "common/heap/peek.h"

enum {
    THREAD_BLOCK_BYTES = 2560, /* of the control block, at most */
    TLS_SURPLUS_BYTES = 16384  /* that glibc sets aside for later modules, at most */
};

/* Each architecture has a file that defines these. */
extern const uint64_t tls_block_alignment;

/* The pointer of the thread that has this in its thread register. */
uint64_t tls_block_of(uint64_t thread_register);
/* The address of the word that points to the thread's table of TLS blocks. */
uint64_t tls_table_slot(uint64_t pointer);
/* The control block together with `bytes` of thread-local data. */
struct range tls_extent(uint64_t pointer, uint64_t bytes);
/* Where in a block a word holds its own address, given where the list of robust mutexes is. */
uint64_t tls_mark_offset(uint64_t robust_offset);
/* The program's own thread-local data, as offsets from the thread register. */
struct range tls_of_program(uint64_t bytes, uint64_t alignment);
