/* The arenas of CPython's main interpreter (struct arena_object and struct pool_header in
 * Objects/obmalloc.c). Their table has no exported symbol, and nor has its length. An entry counts
 * if the first pool of its arena gives the entry's index back.
 */
#include "common/runtimes/anonymous/finders.h"

enum {
    SIZE_CLASSES = 32,
    SIZE_STEP = 16,
    POOLS_IN_ARENA = 64,
    SMALL_POOL_BYTES = 4096, /* up to 3.9 */
    LARGE_POOL_BYTES = 16384,
    FIRST_ENTRIES = 16, /* the table doubles from there */
    MAX_ENTRIES = 1 << 20
};

struct arena_entry {
    uint64_t address; /* 0 if the entry is unused */
    uint64_t pool_address;
    uint32_t free_pools, total_pools;
    uint64_t first_free_pool, next, previous;
};

struct pool_start {
    uint64_t count, free_block, next, previous;
    uint32_t arena_index, size_index, next_offset, max_next_offset;
};

static bool claim_arena(struct part_search *search, const struct arena_entry *entry, uint64_t index,
                        uint64_t pool_bytes)
{
    uint64_t first = align_up(entry->address, pool_bytes);
    uint64_t bytes = POOLS_IN_ARENA * pool_bytes;
    struct pool_start pool;
    if (entry->total_pools != POOLS_IN_ARENA - (first != entry->address ? 1U : 0U) ||
        entry->pool_address <= first || entry->pool_address - entry->address > bytes ||
        !reader_copy(&search->reader, &pool, first, sizeof pool) || pool.arena_index != index ||
        pool.size_index >= SIZE_CLASSES ||
        pool.max_next_offset != pool_bytes - ((uint64_t)pool.size_index + 1) * SIZE_STEP) {
        return false;
    }
    part_claim(search, PART_PYTHON_OBJECTS, (struct range){entry->address, entry->address + bytes});
    return true;
}

/* Returns whether these entries belong to the table. Its unused ones are linked to each other. */
static bool claim_arenas(struct part_search *search, uint64_t table, struct range indices,
                         uint64_t pool_bytes)
{
    bool belongs = false;
    struct arena_entry entry;
    for (uint64_t i = indices.start;
         i < indices.end &&
         reader_copy(&search->reader, &entry, table + i * sizeof entry, sizeof entry);
         i++) {
        bool is_linked = entry.address == 0 && (entry.next - table) % sizeof entry == 0 &&
                         (entry.next - table) / sizeof entry < MAX_ENTRIES && entry.next != 0;
        belongs = claim_arena(search, &entry, i, pool_bytes) || is_linked || belongs;
    }
    return belongs;
}

static bool visit_global(void *context, uint64_t table)
{
    struct part_search *search = context;
    struct arena_entry first;
    reader_copy(&search->reader, &first, table, sizeof first);
    uint64_t pool_bytes = LARGE_POOL_BYTES;
    if (!claim_arena(search, &first, 0, pool_bytes)) {
        pool_bytes = SMALL_POOL_BYTES;
        if (!claim_arena(search, &first, 0, pool_bytes)) {
            return false;
        }
    }
    struct range indices = {0, FIRST_ENTRIES};
    while (indices.end <= MAX_ENTRIES && claim_arenas(search, table, indices, pool_bytes)) {
        indices = (struct range){indices.end, 2 * indices.end};
    }
    return true;
}

void pymalloc_find_parts(struct part_search *search, const struct reader_module *module)
{
    if (reader_export(&search->reader, module, "PyObject_Malloc") != 0) {
        reader_scan_globals(&search->reader, module, visit_global, search);
    }
}
