/* mimalloc. Each thread has a heap and counters of its own that no other thread may touch, so only
 * what the threads share is within our reach.
 */
#include <stdio.h>

#include "agent/allocators/copies.h"

enum function {
    THREAD_INIT,
    COLLECT,
    PRINT,
    PROCESS_INFO
};

#define MIN_PEAK_BYTES (4 * MIB)

typedef void print_fn(void (*write)(const char *, void *), void *);
typedef void process_info_fn(size_t *elapsed_ms, size_t *user_ms, size_t *system_ms, size_t *rss,
                             size_t *peak_rss, size_t *committed, size_t *peak_committed,
                             size_t *faults);

static void write_version(struct copy *copy, int number)
{
    /* The patch level has one digit, or two; from five digits on, so has the minor version. */
    int patches = number < 1000 ? 10 : 100;
    int minors = number < 10000 ? 10 : 100;
    snprintf(copy->version, sizeof copy->version, "%d.%d.%d", number / patches / minors,
             number / patches % minors, number % patches);
}

/* The linker drops the functions that the program does not use. */
static bool resolve(struct copy *copy, const struct loaded *module)
{
    copy->functions[THREAD_INIT] = copy_find(module, "mi_thread_init");
    copy->functions[COLLECT] = copy_find(module, "mi_collect");
    copy->functions[PRINT] = copy_find(module, "mi_stats_print_out");
    copy->functions[PROCESS_INFO] = copy_find(module, "mi_process_info");
    int (*version)(void) = (int (*)(void))copy_find(module, "mi_version");
    if (version != NULL) {
        write_version(copy, version());
    }
    return copy->functions[THREAD_INIT] != NULL && copy->functions[COLLECT] != NULL;
}

static bool serves_malloc(struct copy *copy)
{
    return copy_is_malloc(copy, "mi_malloc");
}

/* mimalloc's counters can fall below zero. */
static uint64_t unknown_if_negative(size_t bytes)
{
    return bytes <= PTRDIFF_MAX ? bytes : FIGURE_UNKNOWN;
}

static bool read_stats(struct copy *copy, struct heap_stats *stats, struct error *err)
{
    (void)err;
    size_t committed = SIZE_MAX;
    size_t peak = SIZE_MAX;
    process_info_fn *tell = (process_info_fn *)copy->functions[PROCESS_INFO];
    if (tell != NULL) {
        tell(NULL, NULL, NULL, NULL, NULL, &committed, &peak, NULL);
    }
    stats->own[0] = (struct own_figure){"committed_bytes", unknown_if_negative(committed)};
    stats->own[1] = (struct own_figure){"peak_committed_bytes", unknown_if_negative(peak)};
    stats->note = "mimalloc tells no thread what the others have in use or free; what it has "
                  "committed is its own estimate, and need not be resident";
    return true;
}

static void append_text(const char *text, void *out)
{
    buffer_printf(out, "%s", text);
}

static bool write_report(struct copy *copy, struct buffer *out, struct error *err)
{
    if (copy->functions[PRINT] == NULL) {
        return error_set(err, ERROR_UNSUPPORTED, "this mimalloc has no mi_stats_print_out()");
    }
    ((print_fn *)copy->functions[PRINT])(append_text, out);
    return !out->failed || error_no_memory(err);
}

static bool trim(struct copy *copy, struct error *err)
{
    /* A heap for our thread can cost two huge pages, which an unused copy would not give back. */
    struct heap_stats stats = {0};
    if (read_stats(copy, &stats, err) && stats.own[1].value < MIN_PEAK_BYTES) {
        return true;
    }
    /* mi_collect() does nothing on a thread without a heap. Ours stays empty, and mimalloc's
     * destructor takes it back; after mi_thread_done() that would count the thread out twice. */
    copy->functions[THREAD_INIT]();
    ((void (*)(bool))copy->functions[COLLECT])(true);
    return true;
}

static const char *trim_note(void)
{
    return "mimalloc gives back only its shared caches and what ended threads left; free pages in "
           "the heap of a running thread stay";
}

const struct copy_kind kind_mimalloc = {
    .signature = &signature_mimalloc,
    .exports = signature_mimalloc.symbols,
    .resolve = resolve,
    .serves_malloc = serves_malloc,
    .read_stats = read_stats,
    .write_report = write_report,
    .trim = trim,
    .trim_note = trim_note,
};
