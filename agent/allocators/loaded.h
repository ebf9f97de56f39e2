/* A module of the running host, which a thread may unload at any moment, so nothing here faults or
 * takes the loader's lock. It is read from its file where that is at hand, which adds no RSS.
 */
#pragma once

#include <link.h>

#include "common/array.h"
#include "common/heap/peek.h"

enum {
    LOADED_MAX_SEGMENTS = 32,
    /* Each piece of a scan goes on for this much into the next. */
    LOADED_OVERLAP_BYTES = 1024
};

struct loaded {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[LOADED_MAX_SEGMENTS];
    uint64_t bias;
    struct range range;
    int file; /* or -1 */
    struct peek_pipe pipe;
};

enum loaded_status {
    LOADED_OPEN, /* call loaded_close() */
    LOADED_NO_MODULE,
    LOADED_FAILED /* for now */
};

/* `base` is where the file's start is mapped. The file is opened only if the module has
 * thread-local data, as each allocator does, since its file system may hang. */
enum loaded_status loaded_open(struct loaded *module, uint64_t base, const char *path);
void loaded_close(struct loaded *module);

bool loaded_has_segment(const struct loaded *module, uint32_t type);
/* Whether a name that it imports or exports ends in this one. It clears `is_whole` if it was cut
 * short. */
bool loaded_mentions(const struct loaded *module, const char *name, bool *is_whole);

struct loaded_piece {
    const unsigned char *bytes;
    size_t size;
    size_t own_size; /* without what the next piece has too */
    uint64_t address;
    struct range segment;
};

typedef void loaded_visitor(void *context, const struct loaded_piece *piece);

enum loaded_part {
    LOADED_CONSTANTS,
    LOADED_CODE,
    LOADED_DATA /* that has initial values, as it is now */
};

/* False if it was cut short, for lack of memory, by a file system that hangs, or because the
 * agent's thread has to leave. */
bool loaded_scan(const struct loaded *module, enum loaded_part part, loaded_visitor *visit,
                 void *context);
/* Whether a scan passes over some of them, as it does in a large library whose file is gone. */
bool loaded_skips_constants(const struct loaded *module);
/* The address of the function, by the file's full table of symbols; else 0. */
uint64_t loaded_find_local(const struct loaded *module, const char *name);
