/* Finds the pages of mimalloc 3, as in its page-map.c and in mi_page_t of its types.h.
 *
 * A map of two levels leads from each slice of the address space to the record of its page, whether
 * a thread owns the page or has abandoned it. The map is known by its first entry, which points
 * just past its last.
 */
#include "common/allocators/mimalloc/walk.h"
#include "common/allocators/probe.h"
#include "common/heap/pages.h"
#include "common/heap/progress.h"

enum {
    SUBMAP_ENTRIES = 8192,
    SUBMAP_BYTES = SUBMAP_ENTRIES * MI_WORD,
    MAX_SUBMAPS = 16384, /* each is for 512 MiB */
    MIN_MAP_BYTES = 4096,
    PAGE_FREE = 8,
    PAGE_USED = 16,
    PAGE_CAPACITY = 18,
    PAGE_RESERVED = 20,
    PAGE_LOCAL_FREE = 24,
    PAGE_THREAD_FREE = 32,
    PAGE_BLOCK_SIZE = 40,
    PAGE_START = 48,
    PAGE_HEAP = 64,
    /* A mi_memid_t has a base and a size, or an arena and the first and the number of slices. */
    MEMID_KIND = 16,
    MEMID_BYTES = 24,
    KIND_OS = 4,
    KIND_ARENA = 7,
    ARENA_SUBPROCESS = 24,
    ARENA_SLICES = 32,
    MIN_ARENA_SLICES = 512,
    SUBPROCESS_REACH_BYTES = 2048 /* its table of arenas ends within this */
};

struct page_layout {
    uint64_t memid;
    bool has_offset; /* in words from the record, in place of the first block's address */
};

/* Of 3.1 to 3.3, and of 3.4. */
static const struct page_layout layouts[] = {{96, false}, {88, true}};

struct search {
    struct mi_walk *walk;
    struct range map;
    const struct page_layout *layout;
    struct range arena; /* the last that was seen */
    uint64_t heap;      /* likewise */
    uint64_t submaps;
    range_list *arenas;
};

/* An arena starts with its mi_arena_t. Empty if there is none. */
static struct range arena_at(const struct mi_walk *walk, uint64_t start)
{
    if (start % MI_SLICE_BYTES != 0 || !mi_can_read(walk->image, start, 64)) {
        return (struct range){0};
    }
    /* Since 3.2, the arena's number comes first. */
    uint64_t slices = peek_word(start + ARENA_SLICES);
    slices = slices >= MIN_ARENA_SLICES ? slices : peek_word(start + ARENA_SLICES + MI_WORD);
    if (slices < MIN_ARENA_SLICES || slices > UINT32_MAX ||
        !maps_cover(&walk->image->maps, start, slices * MI_SLICE_BYTES)) {
        return (struct range){0};
    }
    return (struct range){start, start + slices * MI_SLICE_BYTES};
}

static void add_arena(struct search *search, struct range arena)
{
    struct mi_walk *walk = search->walk;
    WALK_PUSH(walk, owned, arena);
    if (arena.start < arena.end && !ARRAY_PUSH(search->arenas, arena)) {
        walk->out_of_memory = true;
    }
}

/* Tries a global as the pointer to the map, or to an arena. No page leads to an arena that has been
 * emptied, but the main subprocess does. It never ends the search of probe_globals(). */
static bool try_global(void *context, uint64_t address)
{
    struct search *search = context;
    struct mi_walk *walk = search->walk;
    uint64_t start = peek_word(address);
    if (start % MIN_MAP_BYTES != 0 || !mi_can_read(walk->image, start, MIN_MAP_BYTES)) {
        return false;
    }
    uint64_t bytes = peek_word(start) - start;
    if (address % 64 == 0 && bytes >= MIN_MAP_BYTES && bytes <= 2 * GIB &&
        (bytes & (bytes - 1)) == 0 && mi_can_read(walk->image, start + bytes, SUBMAP_BYTES) &&
        maps_cover(&walk->image->maps, start, bytes) &&
        bytes > search->map.end - search->map.start) {
        search->map = (struct range){start, start + bytes};
    } else if (address - peek_word(start + ARENA_SUBPROCESS) < SUBPROCESS_REACH_BYTES) {
        add_arena(search, arena_at(walk, start));
    }
    return false;
}

/* The memory that a page was given. Empty if the record makes no sense. */
static struct range read_memid(struct search *search, uint64_t memid)
{
    struct mi_walk *walk = search->walk;
    uint64_t base = peek_word(memid);
    uint32_t kind = peek_int(memid + MEMID_KIND);
    if (kind >= KIND_OS && kind < KIND_ARENA) {
        return (struct range){base, base + peek_word(memid + MI_WORD)};
    }
    if (kind != KIND_ARENA) {
        return (struct range){0};
    }
    if (base != search->arena.start) {
        search->arena = arena_at(walk, base);
        add_arena(search, search->arena);
    }
    uint64_t start = base + (uint64_t)peek_int(memid + MI_WORD) * MI_SLICE_BYTES;
    uint64_t end = start + (uint64_t)peek_int(memid + MI_WORD + 4) * MI_SLICE_BYTES;
    return end <= search->arena.end ? (struct range){start, end} : (struct range){0};
}

/* Several slices lead to a page. It is added for the one that has its first block. */
static bool read_page(struct search *search, uint64_t slice, uint64_t record)
{
    struct mi_walk *walk = search->walk;
    const struct page_layout *layout = search->layout;
    if (!mi_can_read(walk->image, record, layout->memid + MEMID_BYTES)) {
        return false;
    }
    struct mi_page page = {
        .range = read_memid(search, record + layout->memid),
        .first_block = layout->has_offset
                           ? record + (uint64_t)peek_int(record + PAGE_START) * MI_WORD
                           : peek_word(record + PAGE_START),
        .block_bytes = peek_word(record + PAGE_BLOCK_SIZE),
        .lists = {peek_word(record + PAGE_FREE), peek_word(record + PAGE_LOCAL_FREE),
                  align_down(peek_word(record + PAGE_THREAD_FREE), 4)},
        .used = mi_peek_short(record + PAGE_USED),
        .capacity = mi_peek_short(record + PAGE_CAPACITY),
        .reserved = mi_peek_short(record + PAGE_RESERVED)};
    if (!range_holds(page.range, page.first_block)) {
        return false;
    }
    if (align_down(page.first_block, MI_SLICE_BYTES) != slice) {
        return true;
    }
    if (!range_holds(search->arena, slice)) {
        WALK_PUSH(walk, owned, page.range);
    }
    /* A heap that the program made is itself a block. */
    if (peek_word(record + PAGE_HEAP) != search->heap) {
        search->heap = peek_word(record + PAGE_HEAP);
        WALK_PUSH(walk, held, search->heap);
    }
    if (page.used == 0) {
        WALK_PUSH(walk, kept, page.range);
        return true;
    }
    return mi_add_page(walk, page);
}

static bool read_submap(struct search *search, uint64_t index, uint64_t submap)
{
    if (++search->submaps > MAX_SUBMAPS ||
        !mi_can_read(search->walk->image, submap, SUBMAP_BYTES)) {
        return false;
    }
    WALK_PUSH(search->walk, owned, (struct range){submap, submap + SUBMAP_BYTES});
    for (uint64_t i = 0; i < SUBMAP_ENTRIES; i++) {
        uint64_t record = peek_word(submap + i * MI_WORD);
        uint64_t slice = (index * SUBMAP_ENTRIES + i) * MI_SLICE_BYTES;
        /* The null pointer may lead to a constant. */
        if (record != 0 && slice != 0 && !read_page(search, slice, record)) {
            return false;
        }
    }
    progress_report(0, 0, 0, 1);
    return true;
}

static bool read_map(struct search *search)
{
    struct pages pages;
    pages_open(&pages, true);
    struct range rest = search->map;
    struct range run;
    bool fits = true;
    while (fits && pages_next_run(&pages, &rest, MIN_MAP_BYTES, &run)) {
        /* Without overcommit, the parts that were never needed cannot be read. */
        if (!mi_can_read(search->walk->image, run.start, run.end - run.start)) {
            continue;
        }
        for (uint64_t at = run.start; fits && at < run.end; at += MI_WORD) {
            fits = peek_word(at) == 0 ||
                   read_submap(search, (at - search->map.start) / MI_WORD, peek_word(at));
        }
    }
    pages_close(&pages);
    return fits;
}

static bool search_map(struct mi_walk *walk, range_list *arenas, struct error *err)
{
    struct search search = {.walk = walk, .arenas = arenas};
    probe_globals(walk->image, walk->module, try_global, &search);
    if (search.map.start == 0) {
        return error_set(err, ERROR_UNSUPPORTED, "its map of pages was not found");
    }
    WALK_PUSH(walk, owned, search.map);
    size_t known = walk->owned.count;
    size_t known_arenas = arenas->count;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        search = (struct search){
            .walk = walk, .map = search.map, .layout = &layouts[i], .arenas = arenas};
        arenas->count = known_arenas;
        walk->pages.count = walk->held.count = walk->kept.count = 0;
        walk->owned.count = known;
        if (read_map(&search)) {
            return true;
        }
    }
    return error_set(err, ERROR_UNSUPPORTED,
                     "its pages have an unknown layout, as in a secure or debug build");
}

bool mi_read_page_map(struct mi_walk *walk, struct error *err)
{
    range_list arenas = {0};
    bool ok = search_map(walk, &arenas, err);
    ARRAY_SORT(&arenas, array_compare_keys);
    for (size_t i = 0; ok && i < arenas.count; i++) {
        if (i == 0 || arenas.items[i].start != arenas.items[i - 1].start) {
            mi_read_free_slices(walk, arenas.items[i]);
        }
    }
    ARRAY_FREE(&arenas);
    return ok;
}
