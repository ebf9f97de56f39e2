/* The two tcmallocs: gperftools', through its C interface or its MallocExtension class, and
 * Google's, through the functions behind its MallocExtension class. None of these calls makes a
 * thread cache.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/allocators/copies.h"
#include "agent/allocators/errand.h"
#include "agent/allocators/vtable.h"
#include "common/os/system.h"

enum function {
    PROPERTY,
    REPORT,
    RELEASE,
    OWNERSHIP,
    FUNCTIONS
};

/* Of GetNumericProperty(), GetStats(), ReleaseToSystem() and GetOwnership(), as gperftools'
 * malloc_extension.h declares them. Their order is a part of its library's interface. */
static const size_t slots[FUNCTIONS] = {11, 7, 17, 23};

enum {
    OWNED = 1,
    OWN_PAGE_BYTES = 8 * 1024, /* unless it was built with another size */
    SLICE_BYTES = 4 * 1024 * 1024,
    REPORT_BYTES = 128 * 1024, /* a line for each size class and each length of span */
    GOOGLE_REPORT_BYTES = 2 * 1024 * 1024
};

#define FREE_PAGES "tcmalloc.pageheap_free_bytes"

/* The class's only member is a count of its releases, so we make an object of our own. */
static bool resolve_methods(struct copy *copy, const struct loaded *module)
{
    copy->object[0] = vtable_find(module, "22TCMallocImplementation", slots[OWNERSHIP] + 1);
    for (size_t i = 0; copy->object[0] != 0 && i < FUNCTIONS; i++) {
        peek_copy((void *)&copy->functions[i], copy->object[0] + slots[i] * sizeof(uint64_t),
                  sizeof(uint64_t));
    }
    return copy->object[0] != 0;
}

static bool resolve_gperftools(struct copy *copy, const struct loaded *module)
{
    typedef const char *version_fn(int *major, int *minor, const char **patch);
    version_fn *version = (version_fn *)copy_find(module, "tc_version");
    if (version != NULL) {
        const char *text = version(NULL, NULL, NULL); /* "gperftools 2.10" */
        const char *space = strrchr(text, ' ');
        snprintf(copy->version, sizeof copy->version, "%s", space != NULL ? space + 1 : text);
    }
    copy->functions[PROPERTY] = copy_find(module, "MallocExtension_GetNumericProperty");
    copy->functions[REPORT] = copy_find(module, "MallocExtension_GetStats");
    copy->functions[RELEASE] = copy_find(module, "MallocExtension_ReleaseToSystem");
    return (copy->functions[PROPERTY] != NULL && copy->functions[RELEASE] != NULL) ||
           resolve_methods(copy, module);
}

static bool resolve_google(struct copy *copy, const struct loaded *module)
{
    copy->functions[PROPERTY] = copy_find(module, "MallocExtension_Internal_GetNumericProperty");
    copy->functions[REPORT] = copy_find(module, "TCMalloc_Internal_GetStats");
    copy->functions[RELEASE] = copy_find(module, "MallocExtension_Internal_ReleaseMemoryToSystem");
    return copy->functions[PROPERTY] != NULL && copy->functions[RELEASE] != NULL;
}

static bool is_google(const struct copy *copy)
{
    return copy->kind == &kind_google_tcmalloc;
}

static bool has_methods(const struct copy *copy)
{
    return copy->object[0] != 0;
}

static bool serves_malloc(struct copy *copy)
{
    if (!has_methods(copy)) {
        return copy_is_malloc(copy, is_google(copy) ? "TCMallocInternalMalloc" : "tc_malloc");
    }
    void *block = malloc(1);
    int ownership = ((int (*)(void *, void *))copy->functions[OWNERSHIP])(copy->object, block);
    free(block);
    return ownership == OWNED;
}

static bool call_property(struct copy *copy, const char *name, size_t *value)
{
    copy_function *property = copy->functions[PROPERTY];
    if (is_google(copy)) {
        return ((bool (*)(const char *, size_t, size_t *))property)(name, strlen(name), value);
    }
    if (has_methods(copy)) {
        return ((bool (*)(void *, const char *, size_t *))property)(copy->object, name, value);
    }
    return ((int (*)(const char *, size_t *))property)(name, value) != 0;
}

static bool get(struct copy *copy, const char *name, uint64_t *figure, struct error *err)
{
    size_t value = 0;
    bool known = call_property(copy, name, &value);
    /* A difference of counters that were not read at one moment may fall below zero. */
    *figure = value <= PTRDIFF_MAX ? value : FIGURE_UNKNOWN;
    return known || error_set(err, ERROR_UNSUPPORTED, "this tcmalloc does not tell %s", name);
}

/* gperftools stops releasing at the first free span that covers none of the system's pages. */
static const char *trim_note(void)
{
    return system_page_size() > OWN_PAGE_BYTES
               ? "where the system's pages are larger than its own, tcmalloc may give back few of "
                 "its free pages"
               : NULL;
}

/* The places where free memory rests. A span leaves the central cache when its last block is
 * freed, so what is free there is pinned. */
static const struct place {
    const char *key;
    const char *gperftools_name; /* NULL if it has no such place */
    const char *google_name;
    bool is_optional;
} places[] = {
    {"pageheap_free_bytes", FREE_PAGES, FREE_PAGES, false},
    {"central_cache_free_bytes", "tcmalloc.central_cache_free_bytes", "tcmalloc.central_cache_free",
     false},
    {"transfer_cache_free_bytes", "tcmalloc.transfer_cache_free_bytes",
     "tcmalloc.transfer_cache_free", false},
    {"thread_cache_free_bytes", "tcmalloc.thread_cache_free_bytes", "tcmalloc.thread_cache_free",
     false},
    {"cpu_cache_free_bytes", NULL, "tcmalloc.cpu_free", false},
    {"sharded_transfer_cache_free_bytes", NULL, "tcmalloc.sharded_transfer_cache_free", true},
};

static bool read_stats(struct copy *copy, struct heap_stats *stats, struct error *err)
{
    struct own_figure *own = stats->own;
    uint64_t free_bytes = 0;
    for (const struct place *place = places; place < places + COUNT_OF(places); place++) {
        const char *name = is_google(copy) ? place->google_name : place->gperftools_name;
        uint64_t bytes = 0;
        if (name != NULL && get(copy, name, &bytes, err)) {
            *own++ = (struct own_figure){place->key, bytes};
            free_bytes = figure_add(free_bytes, bytes);
        } else if (name != NULL && !place->is_optional) {
            return false;
        }
    }
    own->key = "pageheap_unmapped_bytes";
    if (!get(copy, "tcmalloc.pageheap_unmapped_bytes", &own->value, err) ||
        !get(copy, "generic.current_allocated_bytes", &stats->in_use_bytes, err)) {
        return false;
    }
    stats->note = is_google(copy) ? NULL : trim_note();
    stats->reclaimable_bytes = stats->note == NULL ? stats->own[0].value : FIGURE_UNKNOWN;
    stats->pinned_bytes = stats->own[1].value;
    stats->free_bytes = free_bytes;
    stats->system_bytes = figure_add(stats->in_use_bytes, free_bytes);
    return true;
}

static bool write_report(struct copy *copy, struct buffer *out, struct error *err)
{
    copy_function *report = copy->functions[REPORT];
    if (report == NULL) {
        return error_set(err, ERROR_UNSUPPORTED, "this tcmalloc has no function for its report");
    }
    size_t room = is_google(copy) ? GOOGLE_REPORT_BYTES : REPORT_BYTES;
    char *text = buffer_reserve(out, room);
    if (text == NULL) {
        return error_no_memory(err);
    }
    text[0] = '\0';
    if (is_google(copy)) {
        room = min_u64(room, ((size_t(*)(char *, size_t))report)(text, room));
    } else if (has_methods(copy)) {
        ((void (*)(void *, char *, int))report)(copy->object, text, REPORT_BYTES);
    } else {
        ((void (*)(char *, int))report)(text, REPORT_BYTES);
    }
    buffer_commit(out, strnlen(text, room));
    return true;
}

/* It releases under the page heap's lock, and always a whole span. What it released beyond one
 * request counts toward the next, so there can be more requests than slices. */
static bool trim(struct copy *copy, struct error *err)
{
    uint64_t left = 0;
    if (!get(copy, FREE_PAGES, &left, err)) {
        return false;
    }
    /* The factor of two allows for what was released beyond the program's own requests. */
    for (uint64_t slices = 2 * (left / SLICE_BYTES + 1);
         slices > 0 && left > 0 && left != FIGURE_UNKNOWN; slices--) {
        uint64_t before = left;
        if (has_methods(copy)) {
            ((void (*)(void *, size_t))copy->functions[RELEASE])(copy->object, SLICE_BYTES);
        } else {
            ((void (*)(size_t))copy->functions[RELEASE])(SLICE_BYTES);
        }
        if (!get(copy, FREE_PAGES, &left, err) || !errand_progress(err)) {
            return false;
        }
        /* Its lock is not fair, and those who wait for it sleep. */
        if (left > 0 && left < before) {
            system_sleep_ms(1);
        }
    }
    return true;
}

const struct copy_kind kind_tcmalloc = {
    .signature = &signature_tcmalloc,
    .exports = signature_tcmalloc.symbols,
    .resolve = resolve_gperftools,
    .serves_malloc = serves_malloc,
    .read_stats = read_stats,
    .write_report = write_report,
    .trim = trim,
    .trim_note = trim_note,
};

const struct copy_kind kind_google_tcmalloc = {
    .signature = &signature_google_tcmalloc,
    .exports = (const char *const[]){"MallocExtension_Internal_GetNumericProperty", NULL},
    .resolve = resolve_google,
    .serves_malloc = serves_malloc,
    .read_stats = read_stats,
    .write_report = write_report,
    .trim = trim,
};
