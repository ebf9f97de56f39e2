/* An arena's free lists. Every link is checked before it is followed, so a damaged heap is an
 * error. The layout is that of malloc_state and malloc_chunk in glibc's malloc/malloc.c.
 */
#pragma once

#include "common/allocators/glibc/glibc.h"

enum {
    LINK_FORWARD = 16,
    LINK_BACKWARD = 24,
    BINS_TRAIL = 32,
    /* The fast bins come first. The unsorted bin precedes the others, since chunks move that way.
     */
    BINS_UNSORTED = ARENA_FAST_BINS,
    BINS_END = ARENA_FAST_BINS + ARENA_BINS
};

/* A free chunk as it was when it was reached. */
struct free_chunk {
    uint64_t address;
    uint64_t size;
    uint64_t forward;
    uint64_t backward; /* 0 in a fast bin */
};

/* The last chunks that were reached from one end of a list. */
struct bin_trail {
    struct free_chunk chunks[BINS_TRAIL];
    size_t count;
    uint64_t at; /* the last of them, or the bin */
};

/* Goes through the free chunks, all but the top, and survives the lock being given up in between.
 * Starts zeroed but for `least_bytes`. */
struct bin_reader {
    uint64_t least_bytes; /* it may pass over the bins of smaller chunks */
    bool has_changed;     /* the host has changed a list while it was being read */

    /* Private. */
    unsigned bin;
    bool is_inside;
    bool was_paused;
    unsigned side;
    unsigned restarts;
    uint64_t fast_bytes;
    uint64_t broken_link;
    struct bin_trail trails[2];
};

enum bin_status {
    BIN_CHUNK,
    BIN_END,
    BIN_FAILED
};

/* A chunk comes twice only after bins_resume(), and only if the host has changed the lists. */
enum bin_status bins_next(struct bin_reader *reader, const struct arena *arena,
                          struct free_chunk *chunk, struct error *err);
/* After the arena has been unlocked and locked again. */
void bins_resume(struct bin_reader *reader, const struct arena *arena);
/* Whether a chunk of a doubly linked list is still free, with the size that it had. */
bool bins_still_hold(const struct arena *arena, const struct free_chunk *chunk);
/* Looks where the remainder of a huge chunk goes, for a chunk that overlaps `range`. */
bool bins_find_remainder(const struct arena *arena, struct range range, struct free_chunk *chunk);
bool bins_check_top(const struct arena *arena, struct error *err);

/* For merge.c. A bin is addressed as if it were a chunk, and a fast bin by its one word. */
uint64_t bins_address(const struct arena *arena, unsigned bin);
bool bins_is_bin(const struct arena *arena, uint64_t address);
/* True if the chunk, and the header of the one after it, lie in the arena. */
bool bins_is_chunk(const struct arena *arena, uint64_t chunk);
/* Whether both neighbours in its list point back to it. */
bool bins_is_linked(const struct arena *arena, uint64_t chunk);
/* Checks a chunk of fast bin `bin`, which the word at `holder` led to, and its neighbours. */
bool bins_check_fast(const struct arena *arena, unsigned bin, uint64_t holder, uint64_t chunk,
                     struct error *err);
/* The chunk after this one in its fast bin. False if that is only the likelier of two readings. */
bool bins_follow_fast(const struct arena *arena, uint64_t chunk, uint64_t *next);
