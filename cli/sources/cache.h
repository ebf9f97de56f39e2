/* The pages of a source that were read last. A process reads one source at a time. */
#pragma once

#include <stddef.h>
#include <string.h>

#include "common/range.h"

enum {
    CACHE_PAGE_BYTES = 4096,
    CACHE_SLOTS = 1024
};

struct source;

/* For the inline functions only. A page has one slot, and a slot's tag is its page's number plus 1.
 */
extern uint64_t cache_tags[CACHE_SLOTS];
extern unsigned char cache_pages[CACHE_SLOTS][CACHE_PAGE_BYTES];

/* Forgets all that came from the last source. */
void cache_open(struct source *source);
/* How often a page that the source's map lists could not be had. It then shows zeros. */
uint64_t cache_missed_pages(void);
/* True if cache_expose() got no memory, and so a root is missing. */
bool cache_has_failed(void);

/* See common/heap/peek.h for these. */
void cache_read(void *out, uint64_t address, size_t size);
size_t cache_length(uint64_t address, size_t room);
const void *cache_view(uint64_t address, size_t size);
const void *cache_keep(uint64_t address, size_t size);
struct range cache_expose(const void *words, size_t size);

static inline void cache_read_small(void *out, uint64_t address, size_t size)
{
    uint64_t page = address / CACHE_PAGE_BYTES;
    size_t offset = address % CACHE_PAGE_BYTES;
    if (cache_tags[page % CACHE_SLOTS] == page + 1 && offset <= CACHE_PAGE_BYTES - size) {
        memcpy(out, &cache_pages[page % CACHE_SLOTS][offset], size);
    } else {
        cache_read(out, address, size);
    }
}
