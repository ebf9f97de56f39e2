/* A list of millions of chunks cannot be read in one hold of the arena's lock, and nothing tells
 * whether the host has changed it in between. So the reader remembers its last chunks with both
 * their links, and goes on from the latest whose two neighbours are the same and still point back.
 *
 * That chunk is still free. To take it off a list, glibc makes its neighbours point to each other,
 * and it stores a chunk's address in a link only while the chunk is on that list. A neighbour that
 * leaves first keeps its stale link, but then the chunk's own link has changed.
 *
 * A list is read from both ends. That overlaps two cache misses, and keeps ahead of a host that
 * takes chunks from the back.
 */
#include "common/allocators/glibc/bins.h"

enum {
    MAX_RESTARTS = 64,
    LOOKAHEAD_LINKS = 256,
    /* Bins are numbered here as the reader does. Chunks of a page and more start at this one, and
     * those of 256 KiB and more are in the last two that are used. */
    BIN_OF_A_PAGE = BINS_UNSORTED + 98,
    BIN_OF_HUGE_CHUNKS = BINS_UNSORTED + 124,
    REMAINDER_SEARCH_LINKS = 64
};

static const uint64_t link_offsets[2] = {LINK_FORWARD, LINK_BACKWARD};

uint64_t bins_address(const struct arena *arena, unsigned bin)
{
    uint64_t top = arena->address + arena->layout->top_offset;
    return bin < BINS_UNSORTED ? top - (BINS_UNSORTED - bin) * sizeof(uint64_t)
                               : top + (bin - BINS_UNSORTED) * 2 * sizeof(uint64_t);
}

bool bins_is_bin(const struct arena *arena, uint64_t address)
{
    uint64_t offset = address - bins_address(arena, BINS_UNSORTED);
    return offset % 16 == 0 && offset / 16 < ARENA_BINS;
}

bool bins_is_chunk(const struct arena *arena, uint64_t chunk)
{
    return arena_holds(arena, chunk, CHUNK_MIN_BYTES) && chunk_size(chunk) >= CHUNK_MIN_BYTES &&
           arena_holds(arena, chunk, chunk_size(chunk) + CHUNK_HEADER_BYTES);
}

static bool points_back(const struct arena *arena, uint64_t chunk, unsigned side)
{
    uint64_t neighbour = peek_word(chunk + link_offsets[side]);
    return (bins_is_bin(arena, neighbour) || arena_holds(arena, neighbour, CHUNK_MIN_BYTES)) &&
           peek_word(neighbour + link_offsets[1 - side]) == chunk;
}

bool bins_is_linked(const struct arena *arena, uint64_t chunk)
{
    return points_back(arena, chunk, 0) && points_back(arena, chunk, 1);
}

static bool has_sound_size(const struct arena *arena, uint64_t chunk)
{
    if (!bins_is_chunk(arena, chunk)) {
        return false;
    }
    uint64_t next = chunk + chunk_size(chunk);
    return peek_word(next) == chunk_size(chunk) && (chunk_head(next) & CHUNK_PREVIOUS_IN_USE) == 0;
}

static struct free_chunk describe(uint64_t chunk)
{
    return (struct free_chunk){chunk, chunk_size(chunk), peek_word(chunk + LINK_FORWARD),
                               peek_word(chunk + LINK_BACKWARD)};
}

bool bins_still_hold(const struct arena *arena, const struct free_chunk *chunk)
{
    if (!has_sound_size(arena, chunk->address)) {
        return false;
    }
    struct free_chunk now = describe(chunk->address);
    return now.size == chunk->size && now.forward == chunk->forward &&
           now.backward == chunk->backward && bins_is_linked(arena, chunk->address);
}

bool bins_check_top(const struct arena *arena, struct error *err)
{
    return arena->top == 0 ||
           (arena_holds(arena, arena->top, CHUNK_HEADER_BYTES) &&
            arena_holds(arena, arena->top, chunk_size(arena->top))) ||
           arena_damaged(arena, arena->top + 8,
                         "the free space after the last block has a wrong size", err);
}

static bool has_sound_neighbours(const struct arena *arena, uint64_t chunk)
{
    uint64_t next = chunk + chunk_size(chunk);
    if ((chunk_head(next) & CHUNK_PREVIOUS_IN_USE) == 0 ||
        (next != arena->top && !arena_holds(arena, next, chunk_size(next) + CHUNK_HEADER_BYTES))) {
        return false;
    }
    uint64_t previous = chunk - peek_word(chunk);
    return (chunk_head(chunk) & CHUNK_PREVIOUS_IN_USE) != 0 ||
           (bins_is_chunk(arena, previous) && previous + chunk_size(previous) == chunk);
}

bool bins_check_fast(const struct arena *arena, unsigned bin, uint64_t holder, uint64_t chunk,
                     struct error *err)
{
    if (!bins_is_chunk(arena, chunk) ||
        chunk_size(chunk) != CHUNK_MIN_BYTES + (uint64_t)bin * CHUNK_HEADER_BYTES) {
        return arena_damaged(arena, holder, "the link of a freed block leads nowhere", err);
    }
    return has_sound_neighbours(arena, chunk) ||
           arena_damaged(arena, chunk + CHUNK_HEADER_BYTES,
                         "a neighbour of this freed block has a wrong size", err);
}

static uint64_t read_fast_link(uint64_t chunk, bool is_protected)
{
    return is_protected ? chunk_reveal(chunk + LINK_FORWARD) : peek_word(chunk + LINK_FORWARD);
}

static bool fast_link_fits(const struct arena *arena, uint64_t chunk, bool is_protected)
{
    uint64_t next = read_fast_link(chunk, is_protected);
    return next == 0 ||
           (arena_holds(arena, next, CHUNK_MIN_BYTES) && chunk_size(next) == chunk_size(chunk));
}

/* The wrong reading of a link leads to what looks like a chunk now and then, but not twice over. */
static bool reading_goes_on(const struct arena *arena, uint64_t chunk, bool is_protected)
{
    for (int i = 0; i < LOOKAHEAD_LINKS && chunk != 0; i++) {
        if (!fast_link_fits(arena, chunk, is_protected)) {
            return false;
        }
        chunk = read_fast_link(chunk, is_protected);
    }
    return true;
}

/* A distribution may have given safe-linking to an older glibc. In a heap at a low address it
 * changes so few bits that both readings of a link can fit. */
bool bins_follow_fast(const struct arena *arena, uint64_t chunk, uint64_t *next)
{
    if (arena->layout->protects_links) {
        *next = read_fast_link(chunk, true);
        return true;
    }
    bool is_protected = fast_link_fits(arena, chunk, true);
    bool is_plain = !is_protected || fast_link_fits(arena, chunk, false);
    if (is_protected && is_plain) {
        is_protected = reading_goes_on(arena, chunk, true);
        is_plain = reading_goes_on(arena, chunk, false);
    }
    *next = read_fast_link(chunk, is_protected && !is_plain);
    return is_protected != is_plain;
}

static void start_over(struct bin_reader *reader, const struct arena *arena, unsigned side)
{
    reader->trails[side].count = 0;
    reader->trails[side].at = bins_address(arena, reader->bin);
    reader->fast_bytes = 0;
    reader->was_paused = false;
}

static void lose_place(struct bin_reader *reader, const struct arena *arena, unsigned side)
{
    start_over(reader, arena, side);
    reader->has_changed = true;
    /* Only the front's restarts count, since it can reach the end of the list alone. */
    reader->restarts += side == 0 ? 1 : 0;
}

static void reach(struct bin_trail *trail, const struct free_chunk *chunk)
{
    trail->chunks[trail->count++ % BINS_TRAIL] = *chunk;
    trail->at = chunk->address;
}

/* Nothing shows that a chunk has left a fast bin, so after a pause a bad link is damage only if a
 * second reading comes to it too. */
static enum bin_status next_fast(struct bin_reader *reader, const struct arena *arena,
                                 struct free_chunk *chunk, struct error *err)
{
    struct bin_trail *trail = &reader->trails[0];
    for (;;) {
        uint64_t holder = trail->count > 0 ? trail->at + LINK_FORWARD : trail->at;
        uint64_t next = peek_word(holder);
        if (trail->count > 0) {
            bins_follow_fast(arena, trail->at, &next);
        }
        if (next == 0) {
            return BIN_END;
        }
        if (reader->fast_bytes > arena->system_bytes) {
            arena_damaged(arena, holder, "the link of a freed block leads nowhere", err);
            return BIN_FAILED;
        }
        if (bins_check_fast(arena, reader->bin, holder, next, err)) {
            *chunk = (struct free_chunk){next, chunk_size(next), peek_word(next + LINK_FORWARD), 0};
            reader->fast_bytes += chunk->size;
            reach(trail, chunk);
            return BIN_CHUNK;
        }
        if (!reader->was_paused || holder == reader->broken_link) {
            return BIN_FAILED;
        }
        reader->broken_link = holder;
        lose_place(reader, arena, 0);
    }
}

/* The links that lead back rule out a cycle that misses the bin. */
static bool check_step(const struct arena *arena, uint64_t from, unsigned side, struct error *err)
{
    uint64_t chunk = peek_word(from + link_offsets[side]);
    if (!arena_holds(arena, chunk, CHUNK_MIN_BYTES)) {
        return arena_damaged(arena, from + link_offsets[side],
                             "the link of a freed block leads nowhere", err);
    }
    if (peek_word(chunk + link_offsets[1 - side]) != from) {
        return arena_damaged(arena, chunk + link_offsets[1 - side],
                             "the links of a freed block do not agree", err);
    }
    peek_prefetch(peek_word(chunk + link_offsets[side]) + LINK_FORWARD);
    if (!has_sound_size(arena, chunk)) {
        return arena_damaged(arena, chunk + 8, "a freed block has a wrong size", err);
    }
    return true;
}

static enum bin_status next_linked(struct bin_reader *reader, const struct arena *arena,
                                   struct free_chunk *chunk, struct error *err)
{
    for (;;) {
        unsigned side = reader->side;
        struct bin_trail *trail = &reader->trails[side];
        uint64_t next = peek_word(trail->at + link_offsets[side]);
        if (next == reader->trails[1 - side].at || next == bins_address(arena, reader->bin)) {
            return BIN_END;
        }
        /* Sorting moves neighbours to another bin with their links as they were. */
        if (trail->count > 0 && bins_is_bin(arena, next) && points_back(arena, trail->at, side)) {
            lose_place(reader, arena, side);
            continue;
        }
        if (!check_step(arena, trail->at, side, err)) {
            return BIN_FAILED;
        }
        *chunk = describe(next);
        reach(trail, chunk);
        reader->side = 1 - side;
        return BIN_CHUNK;
    }
}

static bool is_wanted(const struct bin_reader *reader, const struct arena *arena)
{
    if (reader->bin < BINS_UNSORTED) {
        return arena->layout->has_fast_bins && reader->least_bytes == 0;
    }
    return reader->bin == BINS_UNSORTED || reader->bin >= BIN_OF_A_PAGE ||
           reader->least_bytes < 4096;
}

enum bin_status bins_next(struct bin_reader *reader, const struct arena *arena,
                          struct free_chunk *chunk, struct error *err)
{
    for (; arena->top != 0 && reader->bin < BINS_END; reader->bin++) {
        if (!is_wanted(reader, arena)) {
            continue;
        }
        if (!reader->is_inside) {
            start_over(reader, arena, 0);
            start_over(reader, arena, 1);
            reader->is_inside = true;
            reader->side = reader->restarts = 0;
        }
        if (reader->restarts > MAX_RESTARTS) {
            error_set(err, ERROR_BUSY, "the free lists of arena %zu change too fast to be read",
                      arena->number);
            error_hint(err, "try again; heap_histogram reads a snapshot");
            return BIN_FAILED;
        }
        enum bin_status status = reader->bin < BINS_UNSORTED
                                     ? next_fast(reader, arena, chunk, err)
                                     : next_linked(reader, arena, chunk, err);
        if (status != BIN_END) {
            return status;
        }
        reader->is_inside = false;
    }
    return BIN_END;
}

static void resume_fast(struct bin_reader *reader, const struct arena *arena)
{
    const struct bin_trail *trail = &reader->trails[0];
    const struct free_chunk *last = &trail->chunks[(trail->count - 1) % BINS_TRAIL];
    reader->was_paused = true;
    if (peek_word(bins_address(arena, reader->bin)) == 0 || !bins_is_chunk(arena, last->address) ||
        chunk_size(last->address) != last->size ||
        peek_word(last->address + LINK_FORWARD) != last->forward) {
        lose_place(reader, arena, 0);
    }
}

static void resume_side(struct bin_reader *reader, const struct arena *arena, unsigned side)
{
    struct bin_trail *trail = &reader->trails[side];
    for (size_t back = 0; back < min_u64(trail->count, BINS_TRAIL); back++) {
        const struct free_chunk *chunk = &trail->chunks[(trail->count - 1 - back) % BINS_TRAIL];
        if (bins_still_hold(arena, chunk)) {
            trail->at = chunk->address;
            reader->has_changed = reader->has_changed || back > 0;
            return;
        }
    }
    if (trail->count > 0) {
        lose_place(reader, arena, side);
    }
}

void bins_resume(struct bin_reader *reader, const struct arena *arena)
{
    if (!reader->is_inside) {
        return;
    }
    if (reader->bin >= BINS_UNSORTED) {
        resume_side(reader, arena, 0);
        resume_side(reader, arena, 1);
    } else if (reader->trails[0].count > 0) {
        resume_fast(reader, arena);
    }
}

bool bins_find_remainder(const struct arena *arena, struct range range, struct free_chunk *chunk)
{
    static const unsigned bins[] = {BINS_UNSORTED, BIN_OF_HUGE_CHUNKS + 1, BIN_OF_HUGE_CHUNKS};
    struct error ignored;
    for (size_t i = 0; i < COUNT_OF(bins); i++) {
        uint64_t at = bins_address(arena, bins[i]);
        for (int links = 0; links < REMAINDER_SEARCH_LINKS && check_step(arena, at, 0, &ignored);
             links++) {
            at = peek_word(at + LINK_FORWARD);
            if (at < range.end && at + chunk_size(at) > range.start) {
                *chunk = describe(at);
                return true;
            }
        }
    }
    return false;
}
