/* jemalloc, through mallctl(). A process may have several copies, each under its own prefix. */
#include <stdio.h>

#include "agent/allocators/choice.h"
#include "agent/allocators/jemalloc/control.h"
#include "common/os/proc.h"

struct copy {
    struct allocator allocator;
    struct jemalloc jemalloc;
    const char *control_name;
};

static const struct jemalloc *copy_of(const struct allocator *allocator)
{
    return &((const struct copy *)allocator)->jemalloc;
}

static bool is_in_same_file(uint64_t one, uint64_t other)
{
    struct maps maps = {0};
    struct error unknown;
    bool same = maps_read(&maps, PROC_SELF, "maps", &unknown) && maps_find(&maps, one) != NULL &&
                maps_find(&maps, other) != NULL &&
                maps_find(&maps, one)->inode == maps_find(&maps, other)->inode;
    maps_free(&maps);
    return same;
}

/* Hooks that the program gave an arena may use its descriptors, which our thread does not have.
 * jemalloc's own are in its file; inside a program, the first arena's are taken for them. */
static bool may_purge(const struct jemalloc *copy, unsigned arena)
{
    uint64_t hooks = GET_POINTER(copy, "arena.%u.extent_hooks", arena);
    if (*copy->own_hooks == 0 && hooks != FIGURE_UNKNOWN &&
        is_in_same_file(hooks, (uintptr_t)copy->control)) {
        *copy->own_hooks = hooks;
    }
    return hooks == *copy->own_hooks;
}

struct pages_at_rest {
    uint64_t dirty_bytes;
    uint64_t muzzy_bytes;
};

static bool read_arena(const struct jemalloc *copy, unsigned number, struct heap_stats *stats,
                       struct pages_at_rest *sums)
{
    uint64_t active_pages = GET_SIZE(copy, "stats.arenas.%u.pactive", number);
    if (active_pages == FIGURE_UNKNOWN) {
        return true; /* never used */
    }
    uint64_t page = GET_SIZE(copy, "arenas.page");
    uint64_t dirty = page * or_zero(GET_SIZE(copy, "stats.arenas.%u.pdirty", number));
    uint64_t muzzy = page * or_zero(GET_SIZE(copy, "stats.arenas.%u.pmuzzy", number));
    uint64_t in_use = or_zero(GET_SIZE(copy, "stats.arenas.%u.small.allocated", number)) +
                      or_zero(GET_SIZE(copy, "stats.arenas.%u.large.allocated", number));
    /* An arena's counters are not all read at one moment. */
    uint64_t system = max_u64(active_pages * page, in_use) + dirty + muzzy;
    sums->dirty_bytes += dirty;
    sums->muzzy_bytes += muzzy;
    stats->reclaimable_bytes += may_purge(copy, number) ? dirty + muzzy : 0;
    return ARRAY_PUSH(&stats->arenas, (struct arena_stats){.number = number,
                                                           .system_bytes = system,
                                                           .in_use_bytes = in_use,
                                                           .free_bytes = system - in_use,
                                                           .free_chunks = FIGURE_UNKNOWN,
                                                           .fast_bytes = FIGURE_UNKNOWN,
                                                           .top_bytes = FIGURE_UNKNOWN});
}

static bool read_size_classes(const struct jemalloc *copy, struct heap_stats *stats)
{
    bool ok = true;
    uint64_t bins = or_zero(GET_COUNT(copy, "arenas.nbins"));
    for (unsigned i = 0; ok && i < bins; i++) {
        uint64_t size = GET_SIZE(copy, "arenas.bin.%u.size", i);
        uint64_t blocks = or_zero(GET_SIZE(copy, "stats.arenas.%d.bins.%u.curregs", ALL_ARENAS, i));
        uint64_t places =
            GET_COUNT(copy, "arenas.bin.%u.nregs", i) *
            or_zero(GET_SIZE(copy, "stats.arenas.%d.bins.%u.curslabs", ALL_ARENAS, i));
        ok = places == 0 ||
             ARRAY_PUSH(&stats->size_classes,
                        (struct size_class_stats){size, blocks,
                                                  (places - min_u64(places, blocks)) * size});
    }
    uint64_t large = or_zero(GET_COUNT(copy, "arenas.nlextents"));
    for (unsigned i = 0; ok && i < large; i++) {
        uint64_t blocks =
            or_zero(GET_SIZE(copy, "stats.arenas.%d.lextents.%u.curlextents", ALL_ARENAS, i));
        ok = blocks == 0 || ARRAY_PUSH(&stats->size_classes,
                                       (struct size_class_stats){
                                           GET_SIZE(copy, "arenas.lextent.%u.size", i), blocks, 0});
    }
    return ok;
}

enum {
    REFRESH_TRIES = 4
};

static bool read_stats(const struct allocator *self, struct heap_stats *stats, struct error *err)
{
    const struct jemalloc *copy = copy_of(self);
    /* jemalloc counts the pages first, so in a host that grows meanwhile the blocks can outweigh
     * them. */
    uint64_t allocated = 1;
    uint64_t active = 0;
    for (int i = 0; i < REFRESH_TRIES && active < allocated; i++) {
        if (!control_refresh(copy, err)) {
            return false;
        }
        allocated = GET_SIZE(copy, "stats.allocated");
        active = GET_SIZE(copy, "stats.active");
    }
    if (allocated == FIGURE_UNKNOWN || active == FIGURE_UNKNOWN) {
        return error_set(err, ERROR_UNSUPPORTED, "this jemalloc was built without statistics");
    }
    struct pages_at_rest sums = {0};
    stats->reclaimable_bytes = 0;
    uint64_t arenas = or_zero(GET_COUNT(copy, "arenas.narenas"));
    for (unsigned i = 0; i < arenas; i++) {
        if (!read_arena(copy, i, stats, &sums)) {
            return error_no_memory(err);
        }
    }
    stats->in_use_bytes = allocated;
    if (active >= allocated) {
        stats->pinned_bytes = active - allocated;
        stats->free_bytes = stats->pinned_bytes + sums.dirty_bytes + sums.muzzy_bytes;
        stats->system_bytes = allocated + stats->free_bytes;
    }
    stats->own[0] = (struct own_figure){"active_bytes", active};
    stats->own[1] = (struct own_figure){"resident_bytes", GET_SIZE(copy, "stats.resident")};
    stats->own[2] = (struct own_figure){"dirty_bytes", sums.dirty_bytes};
    stats->own[3] = (struct own_figure){"muzzy_bytes", sums.muzzy_bytes};
    stats->own[4] = (struct own_figure){"retained_bytes", GET_SIZE(copy, "stats.retained")};
    stats->own[5] = (struct own_figure){"metadata_bytes", GET_SIZE(copy, "stats.metadata")};
    return read_size_classes(copy, stats) || error_no_memory(err);
}

static void append_text(void *out, const char *text)
{
    buffer_printf(out, "%s", text);
}

static bool write_report(const struct allocator *self, struct buffer *out, struct error *err)
{
    const struct jemalloc *copy = copy_of(self);
    if (copy->print == NULL) {
        return error_set(err, ERROR_UNSUPPORTED, "jemalloc's malloc_stats_print() is not exported");
    }
    /* If its own refresh failed, it would write to descriptor 2, and maybe abort. */
    if (!control_refresh(copy, err)) {
        return false;
    }
    copy->print(append_text, out, NULL);
    return !out->failed || error_no_memory(err);
}

static bool purge(const struct allocator *self, struct error *err)
{
    const struct jemalloc *copy = copy_of(self);
    if (!control_refresh(copy, err)) {
        return false;
    }
    uint64_t arenas = or_zero(GET_COUNT(copy, "arenas.narenas"));
    for (unsigned i = 0; i < arenas; i++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "arena.%u.purge", i);
        if (may_purge(copy, i) && copy->control(name, NULL, NULL, NULL, 0) != 0) {
            return error_set(err, ERROR_FAILED, "jemalloc refused to purge arena %u", i);
        }
    }
    return true;
}

static const char *version(const struct allocator *self)
{
    const struct jemalloc *copy = copy_of(self);
    control_enter(copy);
    uint64_t text = GET_POINTER(copy, "version");
    return text != FIGURE_UNKNOWN ? peek_pointer(text) : "";
}

static bool is_loaded(const struct allocator *self)
{
    return copy_of(self)->control != NULL;
}

static bool is_active(const struct allocator *self)
{
    return is_loaded(self) &&
           allocator_exports_with_malloc(((const struct copy *)self)->control_name);
}

static void prepare_walk(const struct allocator *self)
{
    jemalloc_prepare_walk(copy_of(self));
}

extern control_fn mallctl __attribute__((weak));
extern control_fn je_mallctl __attribute__((weak));
extern control_fn rust_mallctl __asm__("_rjem_mallctl") __attribute__((weak));
extern print_fn malloc_stats_print __attribute__((weak));
extern print_fn je_malloc_stats_print __attribute__((weak));
extern print_fn rust_malloc_stats_print __asm__("_rjem_malloc_stats_print") __attribute__((weak));

const struct allocator *allocator_jemalloc(size_t prefix)
{
    static uint64_t hooks[JEMALLOC_PREFIXES];
    static struct copy copies[JEMALLOC_PREFIXES] = {
        {.jemalloc = {mallctl, malloc_stats_print, &hooks[0]}, "mallctl"},
        {.jemalloc = {je_mallctl, je_malloc_stats_print, &hooks[1]}, "je_mallctl"},
        {.jemalloc = {rust_mallctl, rust_malloc_stats_print, &hooks[2]}, "_rjem_mallctl"},
    };
    copies[prefix].allocator = (struct allocator){.name = "jemalloc",
                                                  .is_active = is_active,
                                                  .is_loaded = is_loaded,
                                                  .version = version,
                                                  .read_stats = read_stats,
                                                  .write_report = write_report,
                                                  .trim = purge,
                                                  .prepare_walk = prepare_walk,
                                                  .walk = jemalloc_walk_prepared};
    return &copies[prefix].allocator;
}
