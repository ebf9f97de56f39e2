/* mimalloc. Each thread has a heap and counters of its own that no other thread may touch, so only
 * what the threads share is within our reach.
 */
#include <stdio.h>

#include "agent/allocators/choice.h"

extern int mi_version(void) __attribute__((weak));
extern void mi_thread_init(void) __attribute__((weak));
extern void mi_collect(bool force) __attribute__((weak));
extern void mi_stats_print_out(void (*write)(const char *, void *), void *) __attribute__((weak));
extern void mi_process_info(size_t *elapsed_ms, size_t *user_ms, size_t *system_ms, size_t *rss,
                            size_t *peak_rss, size_t *committed, size_t *peak_committed,
                            size_t *faults) __attribute__((weak));

static bool mimalloc_is_loaded(const struct allocator *self)
{
    (void)self;
    return mi_version != NULL && mi_thread_init != NULL && mi_collect != NULL &&
           mi_stats_print_out != NULL && mi_process_info != NULL;
}

static bool mimalloc_is_active(const struct allocator *self)
{
    return mimalloc_is_loaded(self) && allocator_exports_with_malloc("mi_version");
}

static const char *mimalloc_version(const struct allocator *self)
{
    (void)self;
    static char text[40];
    int number = mi_version();
    /* The patch level has one digit, or two; from five digits on, so has the minor version. */
    int patches = number < 1000 ? 10 : 100;
    int minors = number < 10000 ? 10 : 100;
    snprintf(text, sizeof text, "%d.%d.%d", number / patches / minors, number / patches % minors,
             number % patches);
    return text;
}

/* Its count can fall below zero. */
static uint64_t if_sound(size_t bytes)
{
    return bytes <= PTRDIFF_MAX ? bytes : FIGURE_UNKNOWN;
}

static bool mimalloc_read_stats(const struct allocator *self, struct heap_stats *stats,
                                struct error *err)
{
    (void)self;
    (void)err;
    size_t committed = 0;
    size_t peak = 0;
    mi_process_info(NULL, NULL, NULL, NULL, NULL, &committed, &peak, NULL);
    stats->own[0] = (struct own_figure){"committed_bytes", if_sound(committed)};
    stats->own[1] = (struct own_figure){"peak_committed_bytes", if_sound(peak)};
    stats->note = "mimalloc tells no thread what the others have in use or free; what it has "
                  "committed is its own estimate, and need not be resident";
    return true;
}

static void append_text(const char *text, void *out)
{
    buffer_printf(out, "%s", text);
}

static bool mimalloc_write_report(const struct allocator *self, struct buffer *out,
                                  struct error *err)
{
    (void)self;
    mi_stats_print_out(append_text, out);
    return !out->failed || error_no_memory(err);
}

static bool mimalloc_trim(const struct allocator *self, struct error *err)
{
    (void)self;
    (void)err;
    /* mi_collect() does nothing on a thread without a heap. Ours stays empty, and mimalloc's
     * destructor takes it back; after mi_thread_done() that would count the thread out twice. */
    mi_thread_init();
    mi_collect(true);
    return true;
}

static const char *mimalloc_trim_note(void)
{
    return "mimalloc gives back only its shared caches and what ended threads left; free pages in "
           "the heap of a running thread stay";
}

const struct allocator allocator_mimalloc = {
    .name = "mimalloc",
    .is_active = mimalloc_is_active,
    .is_loaded = mimalloc_is_loaded,
    .version = mimalloc_version,
    .read_stats = mimalloc_read_stats,
    .write_report = mimalloc_write_report,
    .trim = mimalloc_trim,
    .trim_note = mimalloc_trim_note,
};
