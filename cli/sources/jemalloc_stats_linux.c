/* jemalloc's statistics, added up from its extents as it would count them itself. */
#include "cli/sources/jemalloc.h"

struct sums {
    uint64_t allocated_bytes;
    uint64_t bytes[STATE_RETAINED + 1]; /* by state */
};

struct class_sums {
    uint64_t blocks;
    uint64_t slots; /* in slabs */
};

static void add_extent(const struct walk *walk, const struct extent *extent, struct sums *sums)
{
    enum extent_state state = extent->state;
    /* What is on its way into use, or out of it, counts nowhere. */
    if (state > STATE_RETAINED || (state == STATE_ACTIVE && extent->use == EXTENT_FREE)) {
        return;
    }
    sums->bytes[state] += extent->range.end - extent->range.start;
    sums->allocated_bytes += extent_counted_bytes(walk, extent);
}

static uint64_t unpurged_bytes(const struct sums *sums)
{
    return sums->bytes[STATE_DIRTY] + sums->bytes[STATE_MUZZY];
}

static uint64_t system_bytes(const struct sums *sums)
{
    return max_u64(sums->bytes[STATE_ACTIVE], sums->allocated_bytes) + unpurged_bytes(sums);
}

/* The agent does not purge an arena that has the program's hooks. jemalloc's own are the first
 * that lie in its module. */
static bool put_arenas(const struct jemalloc_found *copy, const struct sums *by_number,
                       struct heap_stats *stats)
{
    uint64_t own_hooks = 0;
    stats->reclaimable_bytes = 0;
    for (size_t i = 0; i < copy->arenas.count; i++) {
        const struct jemalloc_arena *arena = &copy->arenas.items[i];
        const struct sums *sums = &by_number[arena->number];
        if (own_hooks == 0 && range_holds(copy->module->range, arena->hooks)) {
            own_hooks = arena->hooks;
        }
        stats->reclaimable_bytes += arena->hooks == own_hooks ? unpurged_bytes(sums) : 0;
        if (!ARRAY_PUSH(&stats->arenas, (struct arena_stats){.number = arena->number,
                                                             .system_bytes = system_bytes(sums),
                                                             .in_use_bytes = sums->allocated_bytes,
                                                             .free_bytes = system_bytes(sums) -
                                                                           sums->allocated_bytes,
                                                             .free_chunks = FIGURE_UNKNOWN,
                                                             .fast_bytes = FIGURE_UNKNOWN,
                                                             .top_bytes = FIGURE_UNKNOWN})) {
            return false;
        }
    }
    return true;
}

static bool put_size_classes(const struct walk *walk, struct heap_stats *stats)
{
    struct class_sums classes[MAX_CLASSES] = {0};
    for (size_t i = 0; i < walk->extents.count; i++) {
        const struct extent *extent = &walk->extents.items[i];
        struct class_sums *sums = &classes[extent_counted_class(walk, extent)];
        uint64_t blocks = extent_used_blocks(walk, extent);
        sums->blocks += blocks;
        sums->slots +=
            extent->use == EXTENT_SLAB ? walk->facts->class[extent->class].slab_blocks : blocks;
    }
    for (unsigned i = 0; i < walk->facts->classes; i++) {
        uint64_t size = walk->facts->class[i].size;
        struct size_class_stats entry = {size, classes[i].blocks,
                                         (classes[i].slots - classes[i].blocks) * size};
        if (classes[i].slots > 0 && !ARRAY_PUSH(&stats->size_classes, entry)) {
            return false;
        }
    }
    return true;
}

static void put_totals(const struct sums *all, struct heap_stats *stats)
{
    stats->in_use_bytes = all->allocated_bytes;
    stats->system_bytes = system_bytes(all);
    stats->free_bytes = stats->system_bytes - stats->in_use_bytes;
    stats->pinned_bytes = stats->free_bytes - unpurged_bytes(all);
    stats->own[0] = (struct own_figure){"active_bytes", all->bytes[STATE_ACTIVE]};
    stats->own[1] = (struct own_figure){"dirty_bytes", all->bytes[STATE_DIRTY]};
    stats->own[2] = (struct own_figure){"muzzy_bytes", all->bytes[STATE_MUZZY]};
    stats->own[3] = (struct own_figure){"retained_bytes", all->bytes[STATE_RETAINED]};
}

static bool put_figures(const struct jemalloc_found *copy, const struct walk *walk,
                        struct heap_stats *stats)
{
    struct sums *by_number = memory_alloc((EXTENT_ARENA_MASK + 1) * sizeof(struct sums));
    if (by_number == NULL) {
        return false;
    }
    struct sums all = {0};
    for (size_t i = 0; i < walk->extents.count; i++) {
        const struct extent *extent = &walk->extents.items[i];
        add_extent(walk, extent, &all);
        add_extent(walk, extent, &by_number[peek_word(extent->descriptor) & EXTENT_ARENA_MASK]);
    }
    put_totals(&all, stats);
    if (walk->busy_threads > 0) {
        stats->note = "a thread may have been inside jemalloc; the figures may lack the pages that "
                      "it was handling";
    }
    bool ok = put_arenas(copy, by_number, stats) && put_size_classes(walk, stats);
    memory_free(by_number);
    return ok;
}

bool jemalloc_add_up(const struct jemalloc_found *copy, struct heap_stats *stats, struct error *err)
{
    struct walk walk = {.facts = &copy->facts, .image = copy->image};
    bool ok = walk_open(&walk, err) && (put_figures(copy, &walk, stats) || error_no_memory(err));
    walk_close(&walk);
    return ok;
}
