#include "cli/sources/cache.h"

#include "cli/sources/source.h"
#include "common/heap/pages.h"
#include "common/heap/progress.h"
#include "common/os/system.h"

/* No process has memory here, so words of our own get these addresses. */
#define EXPOSED_START (UINT64_C(1) << 56)

enum {
    MAX_PAGES_AHEAD = 64,
    FILLS_PER_REPORT = 256
};

struct exposed {
    struct range range;
    const unsigned char *bytes;
};

uint64_t cache_tags[CACHE_SLOTS];
_Alignas(CACHE_PAGE_BYTES) unsigned char cache_pages[CACHE_SLOTS][CACHE_PAGE_BYTES];

static struct {
    struct source *source;
    bool is_missing[CACHE_SLOTS];
    uint64_t next_page; /* the one after the last reading */
    size_t pages_ahead;
    uint64_t missed_pages;
    uint64_t fills;
    ARRAY(struct exposed) exposed; /* by address */
    ARRAY(void *) kept;
    bool has_failed;
} cache;

void cache_open(struct source *source)
{
    for (size_t i = 0; i < cache.kept.count; i++) {
        memory_free(cache.kept.items[i]);
    }
    ARRAY_FREE(&cache.kept);
    ARRAY_FREE(&cache.exposed);
    memset(cache_tags, 0, sizeof cache_tags);
    memset(&cache, 0, sizeof cache);
    cache.source = source;
    shadow_free();
}

uint64_t cache_missed_pages(void)
{
    return cache.missed_pages;
}

bool cache_has_failed(void)
{
    return cache.has_failed;
}

struct range cache_expose(const void *words, size_t size)
{
    size_t count = cache.exposed.count;
    uint64_t start = count > 0 ? cache.exposed.items[count - 1].range.end : EXPOSED_START;
    start = align_up(start + 1, CACHE_PAGE_BYTES);
    struct exposed exposed = {{start, start + size}, words};
    cache.has_failed = cache.has_failed || !ARRAY_PUSH(&cache.exposed, exposed);
    return exposed.range;
}

static size_t read_exposed(uint64_t address, unsigned char *out)
{
    size_t rank = ARRAY_RANK(&cache.exposed, address);
    const struct exposed *exposed = rank > 0 ? &cache.exposed.items[rank - 1] : NULL;
    if (exposed == NULL || address >= exposed->range.end) {
        return 0;
    }
    memset(out, 0, CACHE_PAGE_BYTES);
    memcpy(out, exposed->bytes + (address - exposed->range.start),
           min_u64(exposed->range.end - address, CACHE_PAGE_BYTES));
    return CACHE_PAGE_BYTES;
}

/* Reads further ahead for as long as the pages are asked for in order. */
static void fill(uint64_t page)
{
    size_t slot = page % CACHE_SLOTS;
    uint64_t address = page * CACHE_PAGE_BYTES;
    const struct mapping *mapping = maps_find(&cache.source->maps, address);
    cache.pages_ahead =
        page - cache.next_page <= 1 ? min_u64(2 * cache.pages_ahead + 1, MAX_PAGES_AHEAD) : 1;
    size_t asked = min_u64(cache.pages_ahead, CACHE_SLOTS - slot);
    size_t bytes = 0;
    if (address >= EXPOSED_START) {
        asked = 1;
        bytes = read_exposed(address, cache_pages[slot]);
    } else if (mapping != NULL) {
        asked = min_u64(asked, max_u64((mapping->end - address) / CACHE_PAGE_BYTES, 1));
        bytes =
            cache.source->read(cache.source, address, &cache_pages[0][0] + slot * CACHE_PAGE_BYTES,
                               asked * CACHE_PAGE_BYTES);
    }
    size_t got = bytes / CACHE_PAGE_BYTES;
    for (size_t i = 0; i < asked; i++) {
        cache_tags[slot + i] = i < got || i == 0 ? page + i + 1 : 0;
        cache.is_missing[slot + i] = i >= got;
    }
    if (got == 0) {
        memset(cache_pages[slot] + bytes, 0, CACHE_PAGE_BYTES - bytes);
    }
    cache.next_page = page + max_u64(got, 1);
    if (++cache.fills % FILLS_PER_REPORT == 0) {
        progress_report(0, 0, 0, 1);
    }
}

static size_t slot_of(uint64_t address)
{
    uint64_t page = address / CACHE_PAGE_BYTES;
    if (cache_tags[page % CACHE_SLOTS] != page + 1) {
        fill(page);
    }
    return page % CACHE_SLOTS;
}

static const unsigned char *bytes_at(uint64_t address)
{
    bool is_new =
        cache_tags[address / CACHE_PAGE_BYTES % CACHE_SLOTS] != address / CACHE_PAGE_BYTES + 1;
    size_t slot = slot_of(address);
    if (is_new && cache.is_missing[slot] && maps_find(&cache.source->maps, address) != NULL) {
        cache.missed_pages++;
    }
    return &cache_pages[slot][address % CACHE_PAGE_BYTES];
}

static size_t rest_of_page(uint64_t address, size_t size)
{
    return min_u64(size, CACHE_PAGE_BYTES - address % CACHE_PAGE_BYTES);
}

void cache_read(void *out, uint64_t address, size_t size)
{
    for (size_t done = 0, piece = 0; done < size; done += piece) {
        piece = rest_of_page(address + done, size - done);
        memcpy((char *)out + done, bytes_at(address + done), piece);
    }
}

size_t cache_length(uint64_t address, size_t room)
{
    for (size_t done = 0, piece = 0; done < room; done += piece) {
        piece = rest_of_page(address + done, room - done);
        size_t length = strnlen((const char *)bytes_at(address + done), piece);
        if (length < piece) {
            return done + length;
        }
    }
    return room;
}

const void *cache_view(uint64_t address, size_t size)
{
    static uint64_t joined[PEEK_VIEW_BYTES / sizeof(uint64_t)];
    if (rest_of_page(address, size) == size) {
        return bytes_at(address);
    }
    cache_read(joined, address, min_u64(size, sizeof joined));
    return joined;
}

const void *cache_keep(uint64_t address, size_t size)
{
    void *copy = memory_alloc(size + 1);
    if (copy == NULL || !ARRAY_PUSH(&cache.kept, copy)) {
        memory_free(copy);
        return NULL;
    }
    cache_read(copy, address, size);
    return copy;
}

bool peek_is_readable(uint64_t address)
{
    const struct mapping *mapping = maps_find(&cache.source->maps, address);
    return mapping != NULL && mapping->readable && !cache.is_missing[slot_of(address)];
}

bool peek_pipe_open(struct peek_pipe *pipe, struct error *err)
{
    (void)pipe;
    (void)err;
    return true;
}

bool peek_pipe_read(const struct peek_pipe *pipe, uint64_t address, void *out, size_t size)
{
    (void)pipe;
    if (cache.source == NULL || !peek_is_readable(address) ||
        !peek_is_readable(address + size - 1)) {
        return false;
    }
    cache_read(out, address, size);
    return true;
}

void peek_pipe_close(struct peek_pipe *pipe)
{
    (void)pipe;
}

void pages_open(struct pages *pages, bool with_swapped)
{
    pages->looks_ahead = false;
    pages->with_swapped = with_swapped;
    pages->window = (struct range){0};
}

void pages_close(struct pages *pages)
{
    (void)pages;
}

void pages_load_window(struct pages *pages, uint64_t address, uint64_t end)
{
    uint64_t page = system_page_size();
    uint64_t start = align_down(address, page);
    size_t count =
        pages->looks_ahead ? PAGES_WINDOW : min_u64((end - 1 - start) / page + 1, PAGES_WINDOW);
    pages->window = (struct range){start, start + count * page};
    if (start >= EXPOSED_START) {
        memset(pages->present, 1, count);
        return;
    }
    cache.source->find_filled(cache.source, start, count, pages->present);
    if (count == PAGES_WINDOW && cache.source->skip_empty != NULL) {
        pages->window.end = cache.source->skip_empty(cache.source, pages->window.end);
    }
    for (size_t i = 0; i < count; i++) {
        pages->present[i] = pages->present[i] != 0 ? 1 : 0;
    }
}
