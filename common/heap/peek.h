/* Reading the inspected process's memory by address. The whole heap engine reads through these.
 *
 * The Makefile names the header that defines the inline ones as PEEK_READER: in the agent they are
 * plain loads, and in the CLI they go through a cache of a core file or another process.
 */
#pragma once

#include <stddef.h>

#include "common/error.h"
#include "common/range.h"

/* For memory that is known to be mapped, and in a snapshot or a source, where any address will do.
 */
static inline uint64_t peek_word(uint64_t address);
static inline uint32_t peek_int(uint64_t address);
static inline void peek_prefetch(uint64_t address);
static inline void peek_copy(void *out, uint64_t address, size_t size);
/* As strnlen(). */
static inline size_t peek_length(uint64_t address, size_t room);
/* The bytes, until the next call; at most PEEK_VIEW_BYTES. */
static inline const void *peek_view(uint64_t address, size_t size);
/* The bytes, for good. NULL if there is no memory. */
static inline const void *peek_keep(uint64_t address, size_t size);
/* Gives addresses to words of our own, such as a thread's registers, so that they can be a root. */
static inline struct range peek_expose(const void *words, size_t size);

/* Marking reads the blocks in no order, which only the process's own memory can bear. After the
 * first of these, the others may give 0 for a word that points into none of the index's regions. */
struct block_index;
static inline void peek_expect_marking(struct block_index *index);
static inline uint64_t peek_to_mark(uint64_t address);
static inline void peek_prefetch_to_mark(uint64_t address);

enum {
    PEEK_VIEW_BYTES = 512 * 1024
};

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

#include PEEK_READER
