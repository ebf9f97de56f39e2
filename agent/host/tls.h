/* Where glibc puts a thread's control block and its thread-local data. A thread's `pointer` is the
 * address of the block, as pthread_self() gives it.
 */
#pragma once

#include "agent/host/peek.h"

enum {
    THREAD_BLOCK_BYTES = 2560, /* of the control block, at most */
    TLS_SURPLUS_BYTES = 16384  /* that glibc sets aside for later modules, at most */
};

/* Once, on a thread of the host: adds up the thread-local data of the modules that are loaded. */
void tls_measure(void);
size_t tls_module_bytes(void);

/* One file an architecture answers the rest. */
extern const uint64_t tls_block_alignment;

/* The pointer of the thread that has this in its thread register. */
uint64_t tls_block_of(uint64_t thread_register);
/* The address of the word that points to the thread's table of TLS blocks. */
uint64_t tls_table_slot(uint64_t pointer);
/* The control block together with `bytes` of thread-local data. */
struct range tls_extent(uint64_t pointer, uint64_t bytes);
/* Where in a block a word holds its own address, given where the list of robust mutexes is. */
uint64_t tls_mark_offset(uint64_t robust_offset);
