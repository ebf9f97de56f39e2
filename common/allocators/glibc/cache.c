/* Takes the blocks in the threads' caches out of a walk, since their chunks look as if in use. It
 * follows tcache_perthread_struct of glibc's malloc/malloc.c.
 *
 * A cache is itself a block, to which one of libc's thread-local words points. It is recognised by
 * its size, and by bins that begin with blocks of the right sizes.
 */
#include "common/allocators/glibc/glibc.h"
#include "common/heap/dead_threads.h"
#include "common/os/system.h"

enum {
    SMALL_BINS = 64,
    FRAMES_BYTES = 1024, /* from tcache_thread_shutdown() down to a wait for an arena's lock */
    MAX_HELD = 1 << 20
};

/* The usable size of a thread's cache tells its form. 2.43 may round the request up twice. */
static const struct cache_form {
    uint64_t size;
    uint64_t bins;
    uint64_t counter_bytes;
} forms[] = {{584, 64, 1}, {648, 64, 2}, {760, 76, 2}, {776, 76, 2}};

struct cache {
    const struct heap_visitor *visitor;
    const struct cache_form *form;
    uint64_t address;
};

/* The usable size of the block if it belongs in this bin, else 0. */
static uint64_t size_in_bin(const struct cache *cache, uint64_t block, uint64_t bin)
{
    uint64_t size = cache->visitor->size_at(cache->visitor->context, block);
    uint64_t expected =
        CHUNK_MIN_BYTES - CHUNK_SLACK_BYTES + min_u64(bin, SMALL_BINS) * CHUNK_HEADER_BYTES;
    return size == expected || (bin >= SMALL_BINS && size > expected) ? size : 0;
}

static uint64_t first_in_bin(const struct cache *cache, uint64_t bin)
{
    return peek_word(cache->address + cache->form->bins * cache->form->counter_bytes + bin * 8);
}

/* How many bins begin with a block that belongs there; -1 if too many begin with something else. */
static int count_filled_bins(const struct cache *cache, int allowed_misfits)
{
    int filled = 0;
    for (uint64_t bin = 0; bin < cache->form->bins; bin++) {
        uint64_t first = first_in_bin(cache, bin);
        if (size_in_bin(cache, first, bin) != 0) {
            filled++;
        } else if (first != 0 && allowed_misfits-- == 0) {
            return -1;
        }
    }
    return filled;
}

static bool is_cache(const struct glibc_layout *layout, struct cache *cache)
{
    uint64_t size = cache->visitor->size_at(cache->visitor->context, cache->address);
    /* Under a low mmap threshold the cache has a page to itself, and only its bins tell its form.
     */
    bool is_mapped = size == mapped_usable_bytes(layout, system_page_size());
    int most_filled = -1;
    for (const struct cache_form *form = forms; form < forms + COUNT_OF(forms); form++) {
        /* malloc() does not split off a remainder that is too small for a chunk. */
        bool fits = is_mapped || size == form->size || size == form->size + CHUNK_HEADER_BYTES;
        struct cache candidate = {cache->visitor, form, cache->address};
        int filled = fits ? count_filled_bins(&candidate, is_mapped ? 0 : 1) : -1;
        if (filled > most_filled) {
            most_filled = filled;
            cache->form = form;
        }
    }
    return most_filled >= 0;
}

/* Whether links are protected is told by where they lead. */
static uint64_t next_in_bin(const struct cache *cache, uint64_t block, uint64_t bin)
{
    return chunk_reveal(block) == 0 || size_in_bin(cache, chunk_reveal(block), bin) != 0
               ? chunk_reveal(block)
               : peek_word(block);
}

/* The counters are not read: a thread takes no lock here, and may have stopped between changing
 * a list and its counter. A withdrawn block fits no bin, which ends a cycle. */
static uint64_t withdraw_cache(const struct cache *cache)
{
    const struct heap_visitor *visitor = cache->visitor;
    uint64_t bytes = visitor->size_at(visitor->context, cache->address) + CHUNK_SLACK_BYTES;
    for (uint64_t bin = 0; bin < cache->form->bins; bin++) {
        uint64_t block = first_in_bin(cache, bin);
        for (uint64_t size = 0; (size = size_in_bin(cache, block, bin)) != 0;) {
            bytes += size + CHUNK_SLACK_BYTES;
            visitor->withdraw(visitor->context, block);
            block = next_in_bin(cache, block, bin);
        }
    }
    visitor->withdraw(visitor->context, cache->address);
    return bytes;
}

struct sweep {
    const struct glibc_layout *layout;
    const struct image *image;
    const struct heap_visitor *visitor;
    uint64_t bytes;
    size_t held;
};

static bool withdraw_cache_of(struct sweep *sweep, uint64_t pointer)
{
    uint64_t tls = pointer + sweep->layout->home.tls.start;
    uint64_t tls_bytes = sweep->layout->home.tls.end - sweep->layout->home.tls.start;
    if (pointer == 0 || !maps_cover(&sweep->image->maps, tls, tls_bytes)) {
        return false;
    }
    /* The cache's address is one of libc's few thread-local words. */
    for (uint64_t at = align_up(tls, 8); at + 8 <= tls + tls_bytes; at += 8) {
        struct cache cache = {.visitor = sweep->visitor, .address = peek_word(at)};
        sweep->bytes += is_cache(sweep->layout, &cache) ? withdraw_cache(&cache) : 0;
    }
    return true;
}

/* A block of the program's may pass for a cache, so what this finds is kept, not withdrawn. */
static void hold_caches_in(struct sweep *sweep, struct range words)
{
    for (uint64_t at = words.start; at + 8 <= words.end; at += 8) {
        struct cache cache = {.visitor = sweep->visitor, .address = peek_word(at)};
        bool found = is_cache(sweep->layout, &cache);
        for (uint64_t bin = 0; found && bin < cache.form->bins; bin++) {
            for (uint64_t block = first_in_bin(&cache, bin);
                 sweep->held < MAX_HELD && size_in_bin(&cache, block, bin) != 0;
                 block = next_in_bin(&cache, block, bin), sweep->held++) {
                sweep->visitor->hold(sweep->visitor->context, block);
            }
        }
    }
}

/* A thread that is ending forgets its cache first, and then frees the blocks in it one by one.
 * Protected links are no pointers, so those that are left would look lost. */
static void hold_ending_cache(struct sweep *sweep, const struct host_thread *thread)
{
    uint64_t sp = thread->position == POSITION_ROUGH ? thread->seen.sp : 0;
    if (thread->position == POSITION_EXACT) {
        sp = cpu_sp(&thread->registers);
        hold_caches_in(sweep, peek_expose(&thread->registers, sizeof thread->registers));
    }
    const struct mapping *stack = maps_find(&sweep->image->maps, sp);
    if (stack != NULL && stack->readable) {
        hold_caches_in(sweep,
                       (struct range){align_up(sp, 8), min_u64(sp + FRAMES_BYTES, stack->end)});
    }
}

/* A thread that ends frees its cache, but one that a fork left behind never does. */
static void withdraw_abandoned_cache(void *context, const struct dead_thread *thread)
{
    withdraw_cache_of(context, thread->pointer);
}

uint64_t cache_withdraw_all(const struct glibc_layout *layout, struct image *image,
                            const struct heap_visitor *visitor)
{
    struct sweep sweep = {layout, image, visitor, 0, 0};
    size_t unknown = 0;
    for (size_t i = 0; i < image->threads->list.count; i++) {
        const struct host_thread *thread = &image->threads->list.items[i];
        uint64_t before = sweep.bytes;
        unknown += thread->is_gone || withdraw_cache_of(&sweep, thread->pointer) ? 0 : 1;
        if (sweep.bytes == before && !thread->is_gone && !thread->is_agent) {
            hold_ending_cache(&sweep, thread);
        }
    }
    dead_threads_each(image, withdraw_abandoned_cache, &sweep);
    if (unknown > 0) {
        image_note(image,
                   "the caches of %zu threads were not found, so a few freed blocks may appear to "
                   "be in use",
                   unknown);
    }
    return sweep.bytes;
}
