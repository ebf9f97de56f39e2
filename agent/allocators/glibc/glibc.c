/* glibc's malloc. The figures come from our own checked walk of the free lists: mallinfo2() and
 * malloc_info() follow a damaged link into a crash, and wait for ever for a stuck lock.
 */
#include "agent/allocators/glibc/glibc.h"

#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdio_ext.h>
#include <stdlib.h>

#pragma weak malloc_info
#pragma weak malloc_trim

/* Made once on a host's thread. On ours, its malloc() would add an arena to the host. */
static FILE *report_stream;
/* malloc_info() is declared a leaf, so the compiler would drop the store before the call. */
static struct buffer *volatile report;
static arena_list frozen;
static uint64_t newest_frozen;

static ssize_t append_to_report(void *cookie, const char *data, size_t size)
{
    (void)cookie;
    if (report != NULL) {
        buffer_append(report, data, size);
    }
    return (ssize_t)size;
}

static void glibc_prepare(void)
{
    glibc_locate_libc();
    report_stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = append_to_report});
    if (report_stream != NULL) {
        setvbuf(report_stream, NULL, _IONBF, 0);
        __fsetlocking(report_stream, FSETLOCKING_BYCALLER);
    }
}

static bool glibc_is_active(void)
{
    /* A tracer's malloc() hands on to glibc's, and then the stream came from an arena. */
    struct error ignored;
    return glibc_layout(&ignored) != NULL || glibc_holds_code((uintptr_t)malloc);
}

struct tally {
    struct heap_stats *stats;
    struct arena_stats arena;
};

static void count_chunk(void *context, uint64_t chunk, uint64_t size, bool fast)
{
    (void)chunk;
    struct tally *tally = context;
    tally->arena.free_bytes += size;
    tally->arena.free_chunks++;
    tally->arena.fast_bytes += fast ? size : 0;
    int size_class = 63 - __builtin_clzll(size);
    tally->stats->free_by_size[size_class].chunks++;
    tally->stats->free_by_size[size_class].bytes += size;
}

static bool count_arena(const struct arena *arena, void *context, struct error *err)
{
    struct tally tally = {.stats = context, .arena.system_bytes = arena->system_bytes};
    if (!bins_each(arena, count_chunk, &tally, err)) {
        return false;
    }
    tally.arena.top_bytes = arena->top != 0 ? chunk_size(arena->top) : 0;
    tally.arena.free_bytes += tally.arena.top_bytes;
    tally.arena.in_use_bytes = arena->system_bytes - tally.arena.free_bytes;
    tally.stats->system_bytes += arena->system_bytes;
    tally.stats->free_bytes += tally.arena.free_bytes;
    return ARRAY_PUSH(&tally.stats->arenas, tally.arena) || error_no_memory(err);
}

static bool glibc_read_stats(struct heap_stats *stats, struct error *err)
{
    stats->system_bytes = 0;
    stats->free_bytes = 0;
    if (!arena_each(true, count_arena, stats, err)) {
        return false;
    }
    const struct glibc_layout *layout = glibc_layout(err);
    stats->mapped_blocks = glibc_mapped_blocks(layout);
    stats->mapped_bytes = glibc_mapped_bytes(layout);
    stats->system_bytes += stats->mapped_bytes;
    stats->in_use_bytes = stats->system_bytes - stats->free_bytes;
    return true;
}

/* Goes before a call into glibc. A layout that we do not know cannot be checked. */
static bool check_heap(struct error *err)
{
    struct heap_stats stats = {0};
    bool sound = glibc_read_stats(&stats, err) || err->code == ERROR_UNSUPPORTED;
    ARRAY_FREE(&stats.arenas);
    return sound;
}

static bool glibc_write_report(struct buffer *out, struct error *err)
{
    if (malloc_info == NULL || report_stream == NULL) {
        return error_set(err, ERROR_UNSUPPORTED, "malloc_info() is not available in this process");
    }
    if (!check_heap(err)) {
        return false;
    }
    report = out;
    int status = malloc_info(0, report_stream);
    report = NULL;
    return status == 0 || error_set(err, ERROR_FAILED, "malloc_info() failed");
}

static bool glibc_trim(struct error *err)
{
    if (malloc_trim == NULL) {
        return error_set(err, ERROR_UNSUPPORTED, "this C library has no malloc_trim()");
    }
    if (!check_heap(err)) {
        return false;
    }
    malloc_trim(0);
    return true;
}

static void unlock_frozen(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        arena_unlock(frozen.items[i == 0 ? 0 : frozen.count - i]);
    }
    ARRAY_FREE(&frozen);
}

static bool glibc_freeze(struct error *err)
{
    const struct glibc_layout *layout = glibc_layout(err);
    frozen = (arena_list){0};
    if (layout == NULL || !arena_list_all(layout, &frozen, err)) {
        unlock_frozen(0);
        return false;
    }
    newest_frozen = frozen.items[frozen.count - 1];
    /* In the order of fork(): the main arena, then from the newest on. */
    for (size_t i = 0; i < frozen.count; i++) {
        size_t number = i == 0 ? 0 : frozen.count - i;
        if (!arena_lock(frozen.items[number], number, err)) {
            unlock_frozen(i);
            return false;
        }
    }
    return true;
}

static bool glibc_thaw(void)
{
    /* The lock that keeps threads from adding an arena is out of our reach. */
    struct error ignored;
    bool same = glibc_next_arena(glibc_layout(&ignored), frozen.items[0]) == newest_frozen;
    unlock_frozen(frozen.count);
    return same;
}

const struct allocator allocator_libc = {
    .name = "glibc",
    .is_active = glibc_is_active,
    .prepare = glibc_prepare,
    .version = gnu_get_libc_version,
    .read_stats = glibc_read_stats,
    .write_report = glibc_write_report,
    .trim = glibc_trim,
    .survey = glibc_survey,
    .freeze = glibc_freeze,
    .thaw = glibc_thaw,
    .walk = glibc_walk,
};
