#include "agent/allocators/glibc/glibc.h"

enum {
    SMALL_BINS = 64
};

/* The usable size of a thread's cache tells its form. */
static const struct cache_form {
    uint64_t size;
    uint64_t bins;
    uint64_t counter_bytes;
} forms[] = {{584, 64, 1}, {648, 64, 2}, {760, 76, 2}};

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

static bool is_cache(struct cache *cache)
{
    uint64_t size = cache->visitor->size_at(cache->visitor->context, cache->address);
    cache->form = NULL;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        /* malloc() does not split off a remainder that is too small for a chunk. */
        cache->form = size == forms[i].size || size == forms[i].size + CHUNK_HEADER_BYTES
                          ? &forms[i]
                          : cache->form;
    }
    size_t misfits = 0;
    for (uint64_t bin = 0; cache->form != NULL && bin < cache->form->bins; bin++) {
        misfits +=
            first_in_bin(cache, bin) != 0 && size_in_bin(cache, first_in_bin(cache, bin), bin) == 0
                ? 1
                : 0;
    }
    return cache->form != NULL && misfits <= 1;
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
            block = chunk_reveal(block) == 0 || size_in_bin(cache, chunk_reveal(block), bin) != 0
                        ? chunk_reveal(block)
                        : peek_word(block);
        }
    }
    visitor->withdraw(visitor->context, cache->address);
    return bytes;
}

uint64_t cache_withdraw_all(const struct glibc_layout *layout, struct image *image,
                            const struct heap_visitor *visitor)
{
    uint64_t bytes = 0;
    size_t unknown = 0;
    for (size_t i = 0; i < image->threads->list.count; i++) {
        const struct host_thread *thread = &image->threads->list.items[i];
        if (thread->is_gone) {
            continue;
        }
        uint64_t tls = thread->pointer + layout->tls.start;
        uint64_t tls_bytes = layout->tls.end - layout->tls.start;
        if (thread->pointer == 0 || !maps_cover(&image->maps, tls, tls_bytes)) {
            unknown++;
            continue;
        }
        /* The cache's address is one of libc's few thread-local words. */
        for (uint64_t at = align_up(tls, 8); at + 8 <= tls + tls_bytes; at += 8) {
            struct cache cache = {.visitor = visitor, .address = peek_word(at)};
            bytes += is_cache(&cache) ? withdraw_cache(&cache) : 0;
        }
    }
    if (unknown > 0) {
        image_note(image,
                   "the caches of %zu threads were not found, so a few freed blocks may appear to "
                   "be in use",
                   unknown);
    }
    return bytes;
}
