/* V8's heap is chunks at multiples of 256 KiB, each of which says where its own objects lie
 * (src/heap/basic-memory-chunk.h, later memory-chunk-metadata.h). The buffers and the WebAssembly
 * memories that V8 maps in the same way have no such header.
 */
#include "common/os/system.h"
#include "common/runtimes/anonymous/finders.h"
#include "common/units.h"

#define CHUNK_ALIGNMENT (256 * KIB)
#define MAX_HEADER_BYTES (192 * KIB) /* with the guard page before code */

enum {
    HEADER_WORDS = 10,
    MAX_MISSES = 64
};

/* The fields, as indices of words. */
static const struct layout {
    bool is_apart; /* the chunk's second word points to them */
    uint8_t size, heap, area_start, area_end;
} layouts[] = {
    {false, 0, 2, 3, 4}, /* as in node 20 */
    {false, 2, 3, 4, 5}, /* node 22 */
    {true, 6, 8, 9, 7},  /* node 24 */
};

static bool describes(const struct part_search *search, const struct layout *layout,
                      const uint64_t *words, uint64_t chunk)
{
    uint64_t start = words[layout->area_start] - chunk;
    uint64_t end = words[layout->area_end] - chunk;
    uint64_t size = words[layout->size];
    return start > 0 && start <= MAX_HEADER_BYTES && end > start && end <= size &&
           size - end <= CHUNK_ALIGNMENT &&
           maps_find(&search->regions->maps, words[layout->heap]) != NULL;
}

/* 0 if no chunk starts there. A page that is not resident is left so. */
static uint64_t chunk_bytes(struct part_search *search, uint64_t chunk)
{
    if (residency_count_bytes(&search->residency,
                              (struct range){chunk, chunk + system_page_size()}) == 0) {
        return 0;
    }
    for (const struct layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        uint64_t words[HEADER_WORDS];
        uint64_t header =
            layout->is_apart ? reader_word(&search->reader, chunk + sizeof *words) : chunk;
        if (reader_copy(&search->reader, words, header, sizeof words) &&
            describes(search, layout, words, chunk)) {
            return words[layout->size];
        }
    }
    return 0;
}

static void search_region(struct part_search *search, struct range range)
{
    uint64_t chunk = align_up(range.start, CHUNK_ALIGNMENT);
    for (int misses = 0; chunk < range.end && misses < MAX_MISSES;) {
        uint64_t bytes = chunk_bytes(search, chunk);
        if (bytes > 0 && maps_cover(&search->regions->maps, chunk, bytes)) {
            part_claim(search, PART_V8_HEAP, (struct range){chunk, chunk + bytes});
            chunk += align_up(bytes, CHUNK_ALIGNMENT);
            misses = 0;
        } else {
            chunk += CHUNK_ALIGNMENT;
            misses++;
        }
    }
}

void v8_find_parts(struct part_search *search, const struct reader_module *module)
{
    if (reader_export(&search->reader, module, "_ZN2v82V810GetVersionEv") == 0) {
        return;
    }
    for (size_t i = 0; i < search->regions->list.count; i++) {
        const struct region *region = &search->regions->list.items[i];
        if (region->kind == REGION_ANONYMOUS && region->rss_bytes > 0) {
            search_region(search, region->range);
        }
    }
}
