/* gperftools' tcmalloc, through its C interface. None of these calls makes a thread cache. */
#include <string.h>

#include "agent/allocators/choice.h"
#include "agent/runtime/keepalive.h"
#include "common/os/system.h"

extern const char *tc_version(int *major, int *minor, const char **patch) __attribute__((weak));
extern int MallocExtension_GetNumericProperty(const char *, size_t *) __attribute__((weak));
extern void MallocExtension_GetStats(char *text, int size) __attribute__((weak));
extern void MallocExtension_ReleaseToSystem(size_t bytes) __attribute__((weak));

enum {
    OWN_PAGE_BYTES = 8 * 1024, /* unless it was built with another size */
    SLICE_BYTES = 4 * 1024 * 1024,
    REPORT_BYTES = 128 * 1024 /* a line for each size class and each length of span */
};

static bool tcmalloc_is_loaded(const struct allocator *self)
{
    (void)self;
    return tc_version != NULL && MallocExtension_GetNumericProperty != NULL &&
           MallocExtension_GetStats != NULL && MallocExtension_ReleaseToSystem != NULL;
}

static bool tcmalloc_is_active(const struct allocator *self)
{
    return tcmalloc_is_loaded(self) && allocator_exports_with_malloc("tc_version");
}

static const char *tcmalloc_version(const struct allocator *self)
{
    (void)self;
    const char *text = tc_version(NULL, NULL, NULL); /* "gperftools 2.10" */
    const char *space = strrchr(text, ' ');
    return space != NULL ? space + 1 : text;
}

static bool get(const char *name, uint64_t *figure, struct error *err)
{
    size_t value = 0;
    bool known = MallocExtension_GetNumericProperty(name, &value) != 0;
    /* A difference of counters that were not read at one moment may fall below zero. */
    *figure = value <= PTRDIFF_MAX ? value : FIGURE_UNKNOWN;
    return known || error_set(err, ERROR_UNSUPPORTED, "this tcmalloc does not tell %s", name);
}

static uint64_t sum(uint64_t one, uint64_t other)
{
    return one != FIGURE_UNKNOWN && other != FIGURE_UNKNOWN ? one + other : FIGURE_UNKNOWN;
}

/* Its release ends for good at the first free span that covers none of the system's pages. */
static const char *tcmalloc_trim_note(void)
{
    return system_page_size() > OWN_PAGE_BYTES
               ? "where the system's pages are larger than its own, tcmalloc may give back few of "
                 "its free pages"
               : NULL;
}

static bool tcmalloc_read_stats(const struct allocator *self, struct heap_stats *stats,
                                struct error *err)
{
    (void)self;
    uint64_t pages = 0;
    uint64_t central = 0;
    uint64_t transfer = 0;
    uint64_t threads = 0;
    uint64_t unmapped = 0;
    if (!get("generic.current_allocated_bytes", &stats->in_use_bytes, err) ||
        !get("tcmalloc.pageheap_free_bytes", &pages, err) ||
        !get("tcmalloc.central_cache_free_bytes", &central, err) ||
        !get("tcmalloc.transfer_cache_free_bytes", &transfer, err) ||
        !get("tcmalloc.thread_cache_free_bytes", &threads, err) ||
        !get("tcmalloc.pageheap_unmapped_bytes", &unmapped, err)) {
        return false;
    }
    stats->note = tcmalloc_trim_note();
    stats->reclaimable_bytes = stats->note == NULL ? pages : FIGURE_UNKNOWN;
    /* A span leaves the central cache when its last block is freed. */
    stats->pinned_bytes = central;
    stats->free_bytes = sum(sum(pages, central), sum(transfer, threads));
    stats->system_bytes = sum(stats->in_use_bytes, stats->free_bytes);
    stats->own[0] = (struct own_figure){"pageheap_free_bytes", pages};
    stats->own[1] = (struct own_figure){"central_cache_free_bytes", central};
    stats->own[2] = (struct own_figure){"transfer_cache_free_bytes", transfer};
    stats->own[3] = (struct own_figure){"thread_cache_free_bytes", threads};
    stats->own[4] = (struct own_figure){"pageheap_unmapped_bytes", unmapped};
    return true;
}

static bool tcmalloc_write_report(const struct allocator *self, struct buffer *out,
                                  struct error *err)
{
    (void)self;
    char *text = buffer_reserve(out, REPORT_BYTES);
    if (text == NULL) {
        return error_no_memory(err);
    }
    text[0] = '\0';
    MallocExtension_GetStats(text, REPORT_BYTES);
    buffer_commit(out, strnlen(text, REPORT_BYTES));
    return true;
}

/* It releases under the page heap's lock, and always a whole span. What it released beyond one
 * request counts toward the next, so there can be more requests than slices. */
static bool tcmalloc_trim(const struct allocator *self, struct error *err)
{
    (void)self;
    uint64_t left = 0;
    if (!get("tcmalloc.pageheap_free_bytes", &left, err)) {
        return false;
    }
    /* Twice as many, for what was released beyond the requests of the program's own. */
    for (uint64_t slices = 2 * (left / SLICE_BYTES + 1);
         slices > 0 && left > 0 && left != FIGURE_UNKNOWN; slices--) {
        uint64_t before = left;
        MallocExtension_ReleaseToSystem(SLICE_BYTES);
        if (!get("tcmalloc.pageheap_free_bytes", &left, err) ||
            (keepalive_must_leave() &&
             !error_set(err, ERROR_FAILED, "the agent's thread had to leave"))) {
            return false;
        }
        /* Its lock is not fair, and those who wait for it sleep. */
        if (left > 0 && left < before) {
            system_sleep_ms(1);
        }
    }
    return true;
}

const struct allocator allocator_tcmalloc = {
    .name = "tcmalloc",
    .is_active = tcmalloc_is_active,
    .is_loaded = tcmalloc_is_loaded,
    .version = tcmalloc_version,
    .read_stats = tcmalloc_read_stats,
    .write_report = tcmalloc_write_report,
    .trim = tcmalloc_trim,
    .trim_note = tcmalloc_trim_note,
};
