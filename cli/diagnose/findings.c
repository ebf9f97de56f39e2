#include "cli/diagnose/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/render/table.h"
#include "common/array.h"

#define LEAST_BYTES (8 * MIB)
#define LEAST_LEAK_BYTES (64 * KIB)

enum {
    SHARE_DIVISOR = 10,
    LEAK_SHARE_DIVISOR = 200,
    MANY_ARENAS = 8,
    MAX_HOLDERS = 3
};

struct verdict {
    json_t *findings;
    const json_t *stats;
    const json_t *blocks;
    uint64_t rss_bytes;
    uint64_t notable_bytes;
    pid_t pid;
};

static uint64_t known(const json_t *object, const char *key)
{
    uint64_t value = json_get_figure(object, key);
    return value != FIGURE_UNKNOWN ? value : 0;
}

static uint64_t part(const struct verdict *verdict, const char *group, const char *key)
{
    return known(json_object_get(verdict->stats, group), key);
}

static struct label blocks_text(const json_t *object, const char *key)
{
    struct label label = label_count(object, key);
    size_t length = strlen(label.text);
    snprintf(label.text + length, sizeof label.text - length, " block%s",
             known(object, key) == 1 ? "" : "s");
    return label;
}

static void put_formatted(json_t *object, const char *key, const char *format, va_list arguments)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    json_put_text(object, key, text);
}

static json_t *add(const struct verdict *verdict, const char *kind, uint64_t bytes,
                   const char *format, ...) PRINTF_LIKE(4, 5);
static json_t *add(const struct verdict *verdict, const char *kind, uint64_t bytes,
                   const char *format, ...)
{
    json_t *finding = json_push_object(verdict->findings);
    json_put_text(finding, "kind", kind);
    json_put_figure(finding, "bytes", bytes);
    va_list arguments;
    va_start(arguments, format);
    put_formatted(finding, "summary", format, arguments);
    va_end(arguments);
    return finding;
}

static void advise(json_t *finding, const char *format, ...) PRINTF_LIKE(2, 3);
static void advise(json_t *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_formatted(finding, "advice", format, arguments);
    va_end(arguments);
}

static void find_leak(const struct verdict *verdict)
{
    const json_t *leaks = json_object_get(verdict->blocks, "leaks");
    const json_t *largest = json_array_get(json_object_get(leaks, "groups"), 0);
    if (known(leaks, "leaked_bytes") >=
        max_u64(LEAST_LEAK_BYTES, verdict->rss_bytes / LEAK_SHARE_DIVISOR)) {
        json_t *finding = add(
            verdict, "leak", known(leaks, "leaked_bytes"), "nothing leads to %s, above all %.200s",
            blocks_text(leaks, "leaked_blocks").text, json_get_text(largest, "name"));
        advise(finding, "hpcmd %d leaks; after profile_start, with their stacks", verdict->pid);
    }
}

static void add_holder(const struct verdict *verdict, const json_t *holder)
{
    const char *name = json_get_text(holder, "name");
    const char *kind = json_get_text(holder, "kind");
    char subject[256];
    if (strcmp(kind, "shared") == 0) {
        snprintf(subject, sizeof subject, "%.200s and other roots share",
                 json_get_text(json_array_get(json_object_get(holder, "held_by"), 0), "name"));
    } else if (strcmp(kind, "thread") == 0) {
        snprintf(subject, sizeof subject, "thread \"%.200s\" retains", name);
    } else {
        snprintf(subject, sizeof subject, "%.200s retains", name);
    }
    /* A block's size counts whether or not its pages were ever written. */
    uint64_t bytes = known(holder, "retained_bytes");
    json_t *finding =
        add(verdict, "holder", bytes, "%s %s, above all %.200s%s", subject,
            blocks_text(holder, "retained_blocks").text,
            json_get_text(json_array_get(json_object_get(holder, "types"), 0), "name"),
            bytes / 2 > verdict->rss_bytes ? "; most of it is not resident" : "");
    json_put_text(finding, "name", name);
    advise(finding, "hpcmd %d holders; profile shows who adds to it", verdict->pid);
}

static void find_holders(const struct verdict *verdict)
{
    const json_t *holders = json_object_get(verdict->blocks, "holders");
    for (size_t i = 0; i < min_u64(MAX_HOLDERS, json_array_size(holders)); i++) {
        if (known(json_array_get(holders, i), "retained_bytes") >= verdict->notable_bytes) {
            add_holder(verdict, json_array_get(holders, i));
        }
    }
}

static void find_fragmentation(const struct verdict *verdict)
{
    uint64_t pinned = part(verdict, "heap_resident", "pinned_bytes");
    json_t *survivors = json_object_get(verdict->blocks, "survivors");
    const json_t *worst = json_array_get(survivors, 0);
    if (pinned < verdict->notable_bytes) {
        return;
    }
    json_t *finding =
        worst != NULL
            ? add(verdict, "fragmentation", pinned, "free, but pinned above all by %s of %.200s",
                  blocks_text(worst, "blocks").text, json_get_text(worst, "name"))
            : add(verdict, "fragmentation", pinned,
                  "free, but pinned by live blocks on the same pages");
    json_object_set(finding, "survivors", survivors);
    advise(finding,
           "no trim releases it: allocate these apart from short-lived blocks; hpcmd %d holders "
           "shows who keeps them",
           verdict->pid);
}

/* With many arenas, what a trim gives back there soon returns, and the cause is their number. No
 * byte is in both findings. */
static void find_free_pages(const struct verdict *verdict)
{
    uint64_t arenas = known(verdict->stats, "arenas");
    uint64_t tops = part(verdict, "heap_resident", "arena_tops_bytes");
    uint64_t reclaimable = part(verdict, "heap_resident", "reclaimable_bytes");
    uint64_t scattered =
        arenas >= MANY_ARENAS
            ? min_u64(reclaimable, known(verdict->stats, "secondary_reclaimable_bytes"))
            : 0;
    if (tops + scattered >= verdict->notable_bytes) {
        reclaimable -= scattered;
        json_t *finding = add(verdict, "arenas", tops + scattered,
                              "free in %s arenas; a trim would release %s of it",
                              units_count(arenas).text, units_bytes(scattered).text);
        advise(finding, "start the program with MALLOC_ARENA_MAX=%d%s", arenas > 2 ? 2 : 1,
               tops > scattered ? " or MALLOC_TRIM_THRESHOLD_=131072" : "; until then, trim");
    }
    if (reclaimable >= verdict->notable_bytes) {
        advise(add(verdict, "reclaimable", reclaimable, "the allocator keeps whole free pages"),
               "hpcmd %d trim gives them back", verdict->pid);
    }
}

/* These are the allocator's counts, of pages that may never have been written to. They are held to
 * `rest`, the anonymous memory that no finding has claimed yet. */
static void find_in_counted_heap(const struct verdict *verdict, const json_t *heap, uint64_t *rest)
{
    const char *name = json_get_text(json_object_get(heap, "allocator"), "name");
    uint64_t reclaimable = min_u64(*rest, known(heap, "heap_reclaimable_bytes"));
    if (reclaimable >= verdict->notable_bytes) {
        *rest -= reclaimable;
        advise(add(verdict, "reclaimable", reclaimable,
                   "%.60s keeps whole free pages, by its own count", name),
               "hpcmd %d trim gives them back", verdict->pid);
    }
    uint64_t pinned = min_u64(*rest, known(heap, "heap_pinned_bytes"));
    if (pinned >= verdict->notable_bytes) {
        *rest -= pinned;
        advise(add(verdict, "fragmentation", pinned, "free among live blocks, by %.60s's own count",
                   name),
               "a trim cannot release it; hpcmd %d malloc_info --raw shows the size classes",
               verdict->pid);
    }
}

/* Returns the anonymous memory that is left to explain. */
static uint64_t find_in_counted_heaps(const struct verdict *verdict)
{
    uint64_t rest = part(verdict, "resident", "anonymous_bytes");
    const json_t *others = json_object_get(verdict->stats, "other_allocators");
    find_in_counted_heap(verdict, verdict->stats, &rest);
    for (size_t i = 0; i < json_array_size(others); i++) {
        find_in_counted_heap(verdict, json_array_get(others, i), &rest);
    }
    return rest;
}

static void find_outside(const struct verdict *verdict, uint64_t anonymous_bytes)
{
    static const char *const parts[][2] = {
        {"anonymous_bytes", "the program's mappings, a runtime's heap, or globals"},
        {"shared_bytes", "shared memory"},
        {"stacks_bytes", "the threads' stacks"},
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint64_t bytes = i == 0 ? anonymous_bytes : part(verdict, "resident", parts[i][0]);
        /* Where the heap cannot be told apart, it is among the anonymous memory. */
        if (bytes >= verdict->notable_bytes &&
            (i > 0 || json_object_get(verdict->stats, "heap_resident") != NULL)) {
            advise(add(verdict, "outside_heap", bytes, "%s", parts[i][1]),
                   "hpcmd %d maps shows each region, and profile who maps more", verdict->pid);
        }
    }
}

/* Where the heap lies among the anonymous memory, its blocks have to account for that memory. */
static bool has_seen_all(const struct verdict *verdict)
{
    const json_t *stats = verdict->stats;
    return json_object_get(stats, "other_allocators") == NULL &&
           (json_object_get(stats, "heap_resident") != NULL ||
            (strcmp(json_get_text(stats, "coverage"), "complete") == 0 &&
             part(verdict, "resident", "anonymous_bytes") <
                 known(stats, "heap_in_use_bytes") + verdict->notable_bytes));
}

bool findings_put(json_t *stats, const json_t *blocks, pid_t pid)
{
    uint64_t rss_bytes = known(stats, "rss_bytes");
    struct verdict verdict = {json_put_array(stats, "findings"),
                              stats,
                              blocks,
                              rss_bytes,
                              max_u64(LEAST_BYTES, rss_bytes / SHARE_DIVISOR),
                              pid};
    find_leak(&verdict);
    find_holders(&verdict);
    find_fragmentation(&verdict);
    find_free_pages(&verdict);
    find_outside(&verdict, find_in_counted_heaps(&verdict));
    const json_t *leaks = json_object_get(blocks, "leaks");
    if (json_array_size(verdict.findings) == 0 && leaks != NULL && has_seen_all(&verdict)) {
        json_t *finding =
            known(leaks, "leaked_bytes") > 0
                ? add(&verdict, "healthy", 0, "nothing stands out; only %s has leaked",
                      label_bytes(leaks, "leaked_bytes").text)
                : add(&verdict, "healthy", 0, "nothing has leaked, and nothing stands out");
        advise(finding, "if it grows: hpcmd %d native_stats --baseline, later --diff", pid);
    }
    return verdict.findings != NULL && json_sort_down(verdict.findings, "bytes");
}
