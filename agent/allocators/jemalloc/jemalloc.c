/* jemalloc, through mallctl(). A process may have several copies, each under its own prefix. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/allocators/errand.h"
#include "agent/allocators/jemalloc/call_sites.h"
#include "agent/allocators/jemalloc/control.h"

enum {
    /* As chunk_hooks_t of jemalloc 4. */
    CHUNK_HOOKS = 7
};

static bool read_chunk_hooks(const struct copy *copy, unsigned arena, uint64_t hooks[CHUNK_HOOKS])
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "arena.%u.chunk_hooks", arena);
    return control_call(copy, name, hooks, &(size_t){CHUNK_HOOKS * sizeof *hooks}, NULL, 0) == 0;
}

/* In jemalloc 4 an arena has a copy of the table, and jemalloc 3 has no hooks. */
static bool has_own_chunk_hooks(const struct copy *copy, unsigned arena)
{
    uint64_t first[CHUNK_HOOKS];
    uint64_t hooks[CHUNK_HOOKS];
    if (!read_chunk_hooks(copy, 0, first)) {
        return copy->version[0] == '3';
    }
    if (!read_chunk_hooks(copy, arena, hooks)) {
        return false;
    }
    for (size_t i = 0; i < CHUNK_HOOKS; i++) {
        if (hooks[i] != first[i] || !range_holds(copy->range, hooks[i])) {
            return false;
        }
    }
    return true;
}

/* Hooks that the program gave an arena may use its descriptors, which our thread does not have.
 * jemalloc's own are in its file; inside a program, the first arena's are taken for them. */
static bool may_purge(struct copy *copy, unsigned arena)
{
    uint64_t hooks = GET_POINTER(copy, "arena.%u.extent_hooks", arena);
    if (hooks == FIGURE_UNKNOWN) {
        return has_own_chunk_hooks(copy, arena);
    }
    if (copy->own_hooks == 0 && range_holds(copy->range, hooks)) {
        copy->own_hooks = hooks;
    }
    return hooks == copy->own_hooks;
}

struct page_sums {
    uint64_t active_bytes;
    uint64_t dirty_bytes;
    uint64_t muzzy_bytes;
};

static bool read_arena(struct copy *copy, unsigned number, struct heap_stats *stats,
                       struct page_sums *sums)
{
    uint64_t active_pages = GET_SIZE(copy, "stats.arenas.%u.pactive", number);
    if (active_pages == FIGURE_UNKNOWN) {
        return true; /* never used */
    }
    uint64_t page = GET_SIZE(copy, "arenas.page");
    uint64_t dirty = page * figure_or_zero(GET_SIZE(copy, "stats.arenas.%u.pdirty", number));
    uint64_t muzzy = page * figure_or_zero(GET_SIZE(copy, "stats.arenas.%u.pmuzzy", number));
    uint64_t small = GET_SIZE(copy, "stats.arenas.%u.small.allocated", number);
    uint64_t in_use = figure_or_zero(small) +
                      figure_or_zero(GET_SIZE(copy, "stats.arenas.%u.large.allocated", number)) +
                      figure_or_zero(GET_SIZE(copy, "stats.arenas.%u.huge.allocated", number));
    /* An arena's counters are not all read at one moment. */
    uint64_t system = max_u64(active_pages * page, in_use) + dirty + muzzy;
    bool is_counted = small != FIGURE_UNKNOWN;
    sums->active_bytes += active_pages * page;
    sums->dirty_bytes += dirty;
    sums->muzzy_bytes += muzzy;
    stats->reclaimable_bytes += may_purge(copy, number) ? dirty + muzzy : 0;
    return ARRAY_PUSH(
        &stats->arenas,
        (struct arena_stats){.number = number,
                             .system_bytes = system,
                             .in_use_bytes = is_counted ? in_use : FIGURE_UNKNOWN,
                             .free_bytes = is_counted ? system - in_use : FIGURE_UNKNOWN,
                             .free_chunks = FIGURE_UNKNOWN,
                             .fast_bytes = FIGURE_UNKNOWN,
                             .top_bytes = FIGURE_UNKNOWN});
}

static bool read_size_classes(const struct copy *copy, struct heap_stats *stats)
{
    bool ok = true;
    uint64_t bins = figure_or_zero(GET_COUNT(copy, "arenas.nbins"));
    for (unsigned i = 0; ok && i < bins; i++) {
        uint64_t size = GET_SIZE(copy, "arenas.bin.%u.size", i);
        uint64_t blocks =
            figure_or_zero(GET_SIZE(copy, "stats.arenas.%d.bins.%u.curregs", ALL_ARENAS, i));
        uint64_t places =
            GET_COUNT(copy, "arenas.bin.%u.nregs", i) *
            figure_or_zero(GET_SIZE(copy, "stats.arenas.%d.bins.%u.curslabs", ALL_ARENAS, i));
        ok = places == 0 ||
             ARRAY_PUSH(&stats->size_classes,
                        (struct size_class_stats){size, blocks,
                                                  (places - min_u64(places, blocks)) * size});
    }
    uint64_t large = figure_or_zero(GET_COUNT(copy, "arenas.nlextents"));
    for (unsigned i = 0; ok && i < large; i++) {
        uint64_t blocks = figure_or_zero(
            GET_SIZE(copy, "stats.arenas.%d.lextents.%u.curlextents", ALL_ARENAS, i));
        ok = blocks == 0 || ARRAY_PUSH(&stats->size_classes,
                                       (struct size_class_stats){
                                           GET_SIZE(copy, "arenas.lextent.%u.size", i), blocks, 0});
    }
    return ok;
}

enum {
    REFRESH_TRIES = 4
};

static bool read_stats(struct copy *copy, struct heap_stats *stats, struct error *err)
{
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
    struct page_sums sums = {0};
    stats->reclaimable_bytes = 0;
    uint64_t arenas = figure_or_zero(GET_COUNT(copy, "arenas.narenas"));
    for (unsigned i = 0; i < arenas; i++) {
        if (!read_arena(copy, i, stats, &sums)) {
            return error_no_memory(err);
        }
    }
    stats->in_use_bytes = allocated;
    if (allocated == FIGURE_UNKNOWN || active == FIGURE_UNKNOWN) {
        active = sums.active_bytes;
        stats->system_bytes = active + sums.dirty_bytes + sums.muzzy_bytes;
        stats->note = "this jemalloc was built without statistics, so it tells only its pages; "
                      "heap_histogram counts the bytes in use";
    } else if (active >= allocated) {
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

static bool write_report(struct copy *copy, struct buffer *out, struct error *err)
{
    typedef void print_fn(void (*write)(void *, const char *), void *context, const char *options);
    print_fn *print = (print_fn *)copy->functions[JEMALLOC_PRINT];
    if (print == NULL) {
        return error_set(err, ERROR_UNSUPPORTED, "jemalloc's malloc_stats_print() has no symbol");
    }
    /* If its own refresh failed, it would write to descriptor 2, and maybe abort. */
    if (!control_refresh(copy, err)) {
        return false;
    }
    print(append_text, out, NULL);
    return !out->failed || error_no_memory(err);
}

static bool purge(struct copy *copy, struct error *err)
{
    if (!control_refresh(copy, err)) {
        return false;
    }
    uint64_t arenas = figure_or_zero(GET_COUNT(copy, "arenas.narenas"));
    for (unsigned i = 0; i < arenas; i++) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "arena.%u.purge", i);
        if (may_purge(copy, i) && control_call(copy, name, NULL, NULL, NULL, 0) != 0) {
            return error_set(err, ERROR_FAILED, "jemalloc refused to purge arena %u", i);
        }
        if (!errand_progress(err)) {
            return false;
        }
    }
    return true;
}

static bool resolve(struct copy *copy, const struct loaded *module)
{
    copy_function **functions = copy->functions;
    /* The plain name comes last, since that may be a wrapper of the program's. */
    for (const char *const *name = signature_jemalloc.symbols;
         *name != NULL && functions[JEMALLOC_CONTROL] == NULL; name++) {
        functions[JEMALLOC_CONTROL] = copy_find(module, *name);
        if (functions[JEMALLOC_CONTROL] != NULL) {
            char print_name[NAME_BYTES];
            snprintf(print_name, sizeof print_name, "%.*smalloc_stats_print",
                     (int)(strlen(*name) - strlen("mallctl")), *name);
            functions[JEMALLOC_PRINT] = copy_find(module, print_name);
        }
    }
    if (functions[JEMALLOC_CONTROL] == NULL) {
        uint64_t address = call_sites_find_mallctl(module);
        if (address == 0) {
            return false;
        }
        memcpy((void *)&functions[JEMALLOC_CONTROL], &address, sizeof address);
    }
    control_enter(copy);
    uint64_t version = GET_POINTER(copy, "version");
    if (version != FIGURE_UNKNOWN) {
        snprintf(copy->version, sizeof copy->version, "%s", (const char *)peek_pointer(version));
    }
    return true;
}

/* Its malloc() has no other name, so this asks whether a call of it is counted. */
static bool serves_malloc(struct copy *copy)
{
    uint64_t before = control_get(copy, sizeof(uint64_t), "thread.allocated");
    void *volatile block = malloc(1);
    free(block);
    return control_get(copy, sizeof(uint64_t), "thread.allocated") != before;
}

const struct copy_kind kind_jemalloc = {
    .signature = &signature_jemalloc,
    .exports = signature_jemalloc.symbols,
    .resolve = resolve,
    .serves_malloc = serves_malloc,
    .read_stats = read_stats,
    .write_report = write_report,
    .trim = purge,
    .prepare_walk = jemalloc_prepare_walk,
    .walk = jemalloc_walk_prepared,
};
