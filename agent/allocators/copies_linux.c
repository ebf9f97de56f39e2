/* A module is examined once. Every allocator has thread-local data and calls madvise(), and few
 * other modules do both, so only those are searched for the allocators' messages.
 */
#include "agent/allocators/copies.h"

#include <string.h>

#include "agent/allocators/exporter.h"
#include "agent/allocators/gap.h"
#include "agent/runtime/keepalive.h"
#include "agent/runtime/loader.h"
#include "agent/runtime/sandbox.h"
#include "common/memory.h"
#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/text.h"

enum {
    /* A JIT compiler changes VmLib all the time, so polls read the map for 1/200 of the time. */
    MIN_REST_FACTOR = 200
};

_Static_assert(MAX_COPIES == 16, "a note gives the number");

/* Google's tcmalloc may contain gperftools' message too, so it comes before that one. */
static const struct copy_kind *const kinds[] = {&kind_jemalloc, &kind_google_tcmalloc,
                                                &kind_tcmalloc, &kind_mimalloc};

static struct copy *copies[MAX_COPIES];
static size_t copy_count;
static uint64_t base_of_malloc;

struct seen_module {
    uint64_t base;
    uint64_t inode;
};

typedef ARRAY(struct seen_module) seen_list;

static seen_list seen; /* by address */
static uint64_t seen_stamp;
static const char *lasting_gap;
static uint64_t next_refresh_ns;

static bool is_tcmalloc(const struct copy_kind *kind)
{
    return kind == &kind_tcmalloc || kind == &kind_google_tcmalloc;
}

static bool is_known(const struct copy_kind *kind, uint64_t base)
{
    for (size_t i = 0; i < copy_count; i++) {
        const struct copy *known = copies[i];
        if (known->base == base && known->state != COPY_GONE &&
            (known->kind == kind || (is_tcmalloc(known->kind) && is_tcmalloc(kind)))) {
            return true;
        }
    }
    return false;
}

/* False for lack of memory. */
static bool add(const struct copy_kind *kind, uint64_t base, const char *path)
{
    if (is_known(kind, base)) {
        return true;
    }
    if (copy_count == MAX_COPIES) {
        lasting_gap = "the process has more than the 16 that the agent can ask";
        return true;
    }
    struct copy *copy = memory_alloc(sizeof *copy);
    char *own_path = copy != NULL ? text_copy(path) : NULL;
    if (own_path == NULL) {
        memory_free(copy);
        return false;
    }
    copy->kind = kind;
    copy->base = base;
    copy->path = own_path;
    copy->is_with_malloc = base == base_of_malloc;
    copy_fill_allocator(copy);
    copies[copy_count++] = copy;
    return true;
}

void copies_prepare(uint64_t malloc_base)
{
    base_of_malloc = malloc_base;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        for (const char *const *name = kinds[i]->exports; *name != NULL; name++) {
            Dl_info module;
            if (exporter_find(*name, &module)) {
                add(kinds[i], (uintptr_t)module.dli_fbase, module.dli_fname);
            }
        }
    }
    for (size_t i = 0; i < copy_count; i++) {
        if (copies[i]->is_with_malloc) {
            copies[i]->serves_malloc = true;
            return;
        }
    }
}

static void match_messages(void *context, const struct loaded_piece *piece)
{
    bool *has = context;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        has[i] = has[i] || memmem(piece->bytes, piece->size, kinds[i]->signature->message,
                                  strlen(kinds[i]->signature->message)) != NULL;
    }
}

static bool has_any_copy(uint64_t base)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (is_known(kinds[i], base)) {
            return true;
        }
    }
    return false;
}

/* False if it must be done again. */
static bool examine(const struct mapping *first)
{
    struct loaded module;
    enum loaded_status status = loaded_open(&module, first->start, first->path);
    if (status != LOADED_OPEN) {
        return status == LOADED_NO_MODULE;
    }
    bool has[COUNT_OF(kinds)] = {false};
    bool ok = true;
    bool is_candidate = loaded_has_segment(&module, PT_TLS) &&
                        loaded_mentions(&module, "madvise", &ok) &&
                        !loaded_mentions(&module, "hpcmd_attach", &ok);
    bool is_python = is_candidate && loaded_mentions(&module, "Py_BytesMain", &ok);
    ok = ok && (!is_candidate || loaded_scan(&module, LOADED_CONSTANTS, match_messages, has));
    for (size_t i = 0; ok && i < COUNT_OF(kinds); i++) {
        /* CPython's mimalloc is changed to have heaps only for the interpreter's threads. */
        if (has[i] && (kinds[i] != &kind_mimalloc || !is_python)) {
            ok = add(kinds[i], first->start, first->path);
        }
    }
    if (ok && is_candidate && loaded_skips_constants(&module) && !has_any_copy(first->start)) {
        lasting_gap = "a library was too large to search (the limit is 4 MiB if its file has been "
                      "replaced or deleted)";
    }
    loaded_close(&module);
    return ok;
}

/* The loader maps a file's start, and its code soon after. */
static bool starts_module(const struct maps *maps, size_t index)
{
    const struct mapping *first = &maps->list.items[index];
    if (first->offset != 0 || first->inode == 0 || !first->readable || first->shared ||
        text_starts_with(first->path, "/dev/")) {
        return false;
    }
    for (size_t i = index; i < maps->list.count && i < index + LOADED_MAX_SEGMENTS; i++) {
        const struct mapping *mapping = &maps->list.items[i];
        if (mapping->inode != first->inode && (mapping->inode != 0 || mapping->readable)) {
            return false;
        }
        if (mapping->executable) {
            /* In a small file, each segment may start in the first page. */
            return index == 0 || first[-1].inode != first->inode || first[-1].writable;
        }
    }
    return false;
}

static bool was_seen(const struct mapping *first)
{
    size_t next = ARRAY_RANK(&seen, first->start);
    return next > 0 && seen.items[next - 1].base == first->start &&
           seen.items[next - 1].inode == first->inode;
}

static bool examine_new_modules(void)
{
    struct maps maps = {0};
    struct error unknown;
    seen_list now = {0};
    uint64_t start_ns = clock_now_ns();
    bool ok = maps_read(&maps, PROC_SELF, "maps", &unknown);
    next_refresh_ns = clock_now_ns() + (clock_now_ns() - start_ns) * MIN_REST_FACTOR;
    size_t count = ok ? maps.list.count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct mapping *first = &maps.list.items[i];
        if (!starts_module(&maps, i)) {
            continue;
        }
        bool is_examined = was_seen(first) || (!keepalive_must_leave() && examine(first));
        if (!is_examined || !ARRAY_PUSH(&now, (struct seen_module){first->start, first->inode})) {
            ok = false;
        }
    }
    maps_free(&maps);
    ARRAY_FREE(&seen);
    seen = now;
    return ok;
}

/* It changes whenever a library is loaded, and is far cheaper to read than the map. */
static uint64_t read_load_stamp(void)
{
    if (loader_count_loads() != 0) {
        return loader_count_loads();
    }
    struct buffer status = {0};
    uint64_t bytes =
        proc_read(&status, PROC_SELF "/status") ? proc_number(status.data, "VmLib") : 0;
    buffer_free(&status);
    return bytes;
}

void copies_refresh(bool is_polling)
{
    /* The option `profile` gets here on a thread of the host, before the agent's have started. */
    if (!sandbox_allows(USE_AGENT)) {
        return;
    }
    uint64_t stamp = read_load_stamp();
    if (stamp != seen_stamp && (!is_polling || clock_now_ns() >= next_refresh_ns)) {
        bool is_whole = examine_new_modules();
        seen_stamp = is_whole ? stamp : 0;
        if (lasting_gap != NULL) {
            gap_set(lasting_gap);
        } else {
            gap_set(is_whole ? NULL
                             : "a module could not be examined: memory or descriptors were short, "
                               "or its file system does not answer");
        }
    }
    /* Whoever calls it later is told why it failed. */
    struct error later;
    for (size_t i = 0; i < copy_count; i++) {
        if (copies[i]->state == COPY_FOUND) {
            copy_make_callable(copies[i], &later);
        }
    }
}

struct copy *copies_get(size_t index)
{
    return index < copy_count ? copies[index] : NULL;
}
