#include "cli/diagnose/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/diagnose/advice.h"
#include "cli/diagnose/remedies.h"
#include "cli/diagnose/runtime_parts.h"
#include "cli/diagnose/suspects.h"
#include "cli/owners/missing.h"
#include "cli/owners/words.h"
#include "cli/render/census.h"
#include "cli/render/resident.h"
#include "cli/render/table.h"
#include "cli/symbols/places.h"
#include "common/array.h"
#include "common/runtimes/jvm/java_heap.h"
#include "common/runtimes/python/names.h"

#define LEAST_BYTES (8 * MIB)
#define LEAST_LEAK_BYTES (64 * KIB)

enum {
    SHARE_DIVISOR = 10,
    LEAK_SHARE_DIVISOR = 200,
    MANY_ARENAS = 8,
    MAX_HOLDERS = 5,
    MAX_TYPES = 3
};

struct verdict {
    json_t *findings;
    const json_t *stats;
    const json_t *blocks;
    uint64_t rss_bytes;
    uint64_t notable_bytes;
    const char *target; /* as the user would write it */
    bool is_core;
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
    char summary[1024];
    vsnprintf(summary, sizeof summary, format, arguments);
    va_end(arguments);
    json_put_text(finding, "summary", summary);
    return finding;
}

static const char *if_running(const struct verdict *verdict, const char *text)
{
    return verdict->is_core ? "" : text;
}

/* Returns the class that has the most directly leaked objects, and their number, if such objects
 * are most of the direct leaks. */
static const char *find_forgotten(const json_t *leaks, uint64_t *objects)
{
    const char *name = NULL;
    uint64_t all = 0;
    json_t *by_class = json_object();
    size_t i = 0;
    const json_t *group = NULL;
    json_array_foreach (json_object_get(leaks, "groups"), i, group) {
        const char *class = json_get_text(group, "name");
        uint64_t more =
            json_get_flag(group, "reference_counted") ? known(group, "direct_blocks") : 0;
        json_put_figure(by_class, class, known(by_class, class) + more);
        all += more;
        if (known(by_class, class) > *objects) {
            *objects = known(by_class, class);
            name = class;
        }
    }
    json_decref(by_class);
    return all > known(leaks, "direct_blocks") / 2 ? name : NULL;
}

static void find_leak(const struct verdict *verdict)
{
    const json_t *leaks = json_object_get(verdict->blocks, "leaks");
    uint64_t bytes = known(leaks, "leaked_bytes");
    const char *mostly = words_mostly(json_object_get(leaks, "groups"), "bytes", bytes);
    if (bytes < max_u64(LEAST_LEAK_BYTES, verdict->rss_bytes / LEAK_SHARE_DIVISOR)) {
        return;
    }
    uint64_t objects = 0;
    const char *class = find_forgotten(leaks, &objects);
    if (class != NULL) {
        json_t *finding =
            add(verdict, "leak", bytes,
                "nothing leads to %s; only a forgotten reference count keeps %s of %.200s",
                blocks_text(leaks, "leaked_blocks").text, units_count(objects).text, class);
        json_put_text(finding, "type", class);
        advice_put(finding,
                   "look for a missing Py_DECREF in an extension that handles them; hpcmd %s leaks "
                   "lists all classes",
                   verdict->target);
        return;
    }
    json_t *finding =
        add(verdict, "leak", bytes, "nothing leads to %s%s%.200s",
            blocks_text(leaks, "leaked_blocks").text,
            mostly != NULL ? ", mostly " : " of various kinds", mostly != NULL ? mostly : "");
    advice_put(finding, "hpcmd %s leaks%s", verdict->target,
               if_running(verdict, "; after profile_start, with their stacks"));
}

static bool lists_several_heaps(const json_t *stats)
{
    return json_array_size(json_object_get(stats, "heaps")) > 1;
}

static const json_t *heap_at(const json_t *stats, size_t index)
{
    return json_array_get(json_object_get(stats, "heaps"), index);
}

/* Whether `heap_resident` has every listed heap in it, and not only glibc's. */
static bool has_measured_heaps(const json_t *stats)
{
    return json_object_get(heap_at(stats, 0), "resident") != NULL &&
           json_object_get(stats, "heap_resident") != NULL;
}

/* A block's size counts whether or not its pages were ever written. */
static void append_residency(const struct verdict *verdict, json_t *finding, struct buffer *out)
{
    uint64_t bytes = known(finding, "bytes");
    uint64_t in_use =
        json_get_figure(json_object_get(verdict->stats, "heap_resident"), "in_use_bytes");
    bool is_lone = !lists_several_heaps(verdict->stats) &&
                   json_object_get(verdict->stats, "other_allocators") == NULL;
    bool tells_in_use = in_use != FIGURE_UNKNOWN && (is_lone || has_measured_heaps(verdict->stats));
    uint64_t resident = tells_in_use ? in_use : json_get_figure(verdict->stats, "rss_bytes");
    if (!verdict->is_core && words_exceeds(bytes, resident)) {
        json_put_figure(finding, "resident_at_most_bytes", resident);
        buffer_printf(out, "; %s is allocated, but at most %s of it is resident",
                      units_bytes(bytes).text, units_bytes(resident).text);
    }
}

static void add_holder(const struct verdict *verdict, const json_t *owner)
{
    const char *path = json_get_text(owner, "path");
    json_t *finding = add(verdict, "holder", known(owner, "bytes"), "%s", path);
    json_put_text(finding, "name", json_get_text(owner, "root"));
    json_put_text(finding, "path", path);
    json_object_set(finding, "type", json_object_get(owner, "type"));
    struct buffer about = {0};
    words_append_about(owner, &about);
    append_residency(verdict, finding, &about);
    bool is_javas = strstr(json_get_text(owner, "root"), JAVA_HEAP_NAME) != NULL;
    buffer_printf(&about, "%s", is_javas ? "; Java objects hold this native memory" : "");
    json_put_text(finding, "about", buffer_text(&about));
    struct buffer text = {0};
    buffer_printf(&text, "%s: %s", words_title(owner), buffer_text(&about));
    json_put_text(finding, "summary", buffer_text(&text));
    buffer_free(&text);
    advice_append_under(&text, path);
    bool is_garbage = strcmp(json_get_text(owner, "root"), PYTHON_GARBAGE) == 0;
    advice_put(finding, "%shpcmd %s holders%s",
               is_garbage ? "gc.collect() frees it, so see whether the collector is off; " : "",
               verdict->target, buffer_text(&text));
    buffer_free(&text);
    buffer_free(&about);
}

static bool find_holders(const struct verdict *verdict, struct error *err)
{
    json_t *suspects = json_array();
    bool ok = suspects_find(verdict->blocks, verdict->notable_bytes, suspects, err);
    for (size_t i = 0; ok && i < min_u64(MAX_HOLDERS, json_array_size(suspects)); i++) {
        add_holder(verdict, json_array_get(suspects, i));
    }
    json_decref(suspects);
    return ok;
}

/* There are types only where there was no room to find the holders. */
static void find_largest_types(const struct verdict *verdict)
{
    const json_t *blocks = verdict->blocks;
    uint64_t live =
        known(blocks, "bytes") - known(json_object_get(blocks, "leaks"), "leaked_bytes");
    const json_t *types = json_object_get(blocks, "types");
    if (types == NULL || live < verdict->notable_bytes) {
        return;
    }
    struct buffer list = {0};
    json_t *largest = json_array();
    for (size_t i = 0; i < min_u64(MAX_TYPES, json_array_size(types)); i++) {
        json_t *type = json_array_get(types, i);
        if (i > 0 && known(type, "bytes") < live / 100) {
            break;
        }
        buffer_printf(&list, "%s%.200s (%s in %s)", i > 0 ? ", " : "", json_get_text(type, "name"),
                      label_bytes(type, "bytes").text, blocks_text(type, "blocks").text);
        json_array_append(largest, type);
    }
    json_t *finding = add(verdict, "in_use", live,
                          "live blocks whose holders are not known; the largest types are %s",
                          buffer_text(&list));
    json_object_set_new(finding, "types", largest);
    advice_put(finding, "hpcmd %s holders, run outside the process's cgroup, shows who keeps them",
               verdict->target);
    buffer_free(&list);
}

static uint64_t pinned_by_python(const struct verdict *verdict)
{
    uint64_t bytes = 0;
    for (size_t i = 0; heap_at(verdict->stats, i) != NULL; i++) {
        const json_t *heap = heap_at(verdict->stats, i);
        if (strcmp(json_get_text(heap, "allocator"), PYTHON_HEAP) == 0) {
            bytes += known(json_object_get(heap, verdict->is_core ? "written" : "resident"),
                           "pinned_bytes");
        }
    }
    return bytes;
}

static void find_fragmentation(const struct verdict *verdict)
{
    uint64_t pinned = part(verdict, "heap_resident", "pinned_bytes");
    /* In a core, the finding on glibc's free bytes has its pinned ones. */
    for (size_t i = 0; heap_at(verdict->stats, i) != NULL; i++) {
        const json_t *heap = heap_at(verdict->stats, i);
        if (i > 0 || strcmp(json_get_text(heap, "allocator"), "glibc") != 0) {
            pinned += known(json_object_get(heap, "written"), "pinned_bytes");
        }
    }
    json_t *survivors = json_object_get(verdict->blocks, "survivors");
    const json_t *worst = json_array_get(survivors, 0);
    if (pinned < verdict->notable_bytes) {
        return;
    }
    bool is_most = words_mostly(survivors, "pinned_bytes", pinned) != NULL;
    bool is_pythons = pinned_by_python(verdict) > pinned / 2;
    const char *where = is_pythons ? ", most of it in Python's arenas" : "";
    json_t *finding =
        worst != NULL
            ? add(verdict, "fragmentation", pinned, "free%s, but pinned %s by %s of %.200s", where,
                  is_most ? "mostly" : "in part", blocks_text(worst, "blocks").text,
                  json_get_text(worst, "name"))
            : add(verdict, "fragmentation", pinned,
                  "free%s, but pinned by live blocks on the same pages", where);
    json_object_set(finding, "survivors", survivors);
    advice_put(finding, "no trim releases it: %s; hpcmd %s holders shows who keeps them",
               is_pythons
                   ? "Python gives back only an empty arena, so make these before or after the "
                     "many short-lived objects"
                   : "allocate these apart from short-lived blocks",
               verdict->target);
}

static bool is_ruled_out(const json_t *object)
{
    return json_is_false(json_object_get(object, "can_trim"));
}

/* `heap` may be NULL for glibc's. */
static void advise_on_reclaimable(const struct verdict *verdict, json_t *finding,
                                  const json_t *heap)
{
    struct buffer text = {0};
    if (is_ruled_out(verdict->stats)) {
        buffer_printf(&text, "the agent cannot be loaded to release them");
    } else if (json_object_get(heap, "resident") != NULL && !json_get_flag(heap, "can_trim")) {
        buffer_printf(&text, "hpcmd %s trim --dry-run tells whether the agent can release them",
                      verdict->target);
    } else {
        buffer_printf(&text, "hpcmd %s trim gives them back", verdict->target);
    }
    if (remedies_find_delay(heap) != NULL && !is_ruled_out(verdict->stats)) {
        buffer_printf(&text, ", though %s", remedies_find_delay(heap));
    }
    if (heap != NULL && strcmp(json_get_text(heap, "allocator"), "glibc") != 0) {
        remedies_append_setting(heap, false, "; to keep fewer, ", &text);
    } else if (is_ruled_out(verdict->stats)) {
        buffer_printf(&text, "; have the program call malloc_trim(0)");
    }
    advice_put(finding, "%s", buffer_text(&text));
    buffer_free(&text);
}

static void name_heap(json_t *finding, const json_t *heap)
{
    json_object_set(finding, "allocator", json_object_get(heap, "allocator"));
    json_object_set(finding, "module", json_object_get(heap, "module"));
}

/* With many arenas, what a trim gives back there soon returns, and the cause is their number. No
 * byte is in both findings. `parts` are from the survey of glibc's free lists. */
static void find_in_surveyed_heap(const struct verdict *verdict, const json_t *parts)
{
    uint64_t arenas = known(verdict->stats, "arenas");
    uint64_t tops = known(parts, "arena_tops_bytes");
    uint64_t reclaimable = known(parts, "reclaimable_bytes");
    /* This figure also counts swapped pages. Where that shows, the arenas' share is not known. */
    uint64_t secondary = known(verdict->stats, "secondary_reclaimable_bytes");
    uint64_t scattered = arenas >= MANY_ARENAS && secondary <= reclaimable ? secondary : 0;
    if (tops + scattered >= verdict->notable_bytes) {
        reclaimable -= scattered;
        json_t *finding = add(verdict, "arenas", tops + scattered,
                              "free in %s arenas; a trim would release %s of it",
                              units_count(arenas).text, units_bytes(scattered).text);
        const char *meanwhile = is_ruled_out(verdict->stats) ? "" : "; until then, trim";
        advice_put(finding, "start the program with MALLOC_ARENA_MAX=%d%s", arenas > 2 ? 2 : 1,
                   tops > scattered ? " or MALLOC_TRIM_THRESHOLD_=131072" : meanwhile);
    }
    if (reclaimable >= verdict->notable_bytes) {
        advise_on_reclaimable(
            verdict,
            add(verdict, "reclaimable", reclaimable, "the allocator keeps whole free pages"), NULL);
    }
}

static void add_free(const struct verdict *verdict, const json_t *heap, const char *kind,
                     uint64_t bytes, const char *about)
{
    if (bytes < verdict->notable_bytes) {
        return;
    }
    json_t *finding = add(verdict, kind, bytes, "%s %s", resident_heap_name(heap).text, about);
    name_heap(finding, heap);
    struct buffer text = {0};
    remedies_append_setting(heap, strcmp(kind, "kept") == 0 && !is_ruled_out(heap), "", &text);
    if (text.size == 0) {
        buffer_printf(&text, "hpcmd %s heaps shows how each heap divides", verdict->target);
    }
    advice_put(finding, "%s", buffer_text(&text));
    buffer_free(&text);
}

static void find_in_measured_heap(const struct verdict *verdict, const json_t *heap)
{
    const json_t *parts = json_object_get(heap, "resident");
    uint64_t reclaimable = known(parts, "reclaimable_bytes");
    if (reclaimable >= verdict->notable_bytes) {
        json_t *finding = add(verdict, "reclaimable", reclaimable, "%s keeps whole free pages",
                              resident_heap_name(heap).text);
        name_heap(finding, heap);
        advise_on_reclaimable(verdict, finding, heap);
    }
    add_free(verdict, heap, "kept", known(parts, "kept_bytes"),
             is_ruled_out(heap)
                 ? "keeps whole free pages, and the agent has no call to release them"
                 : "keeps whole free pages that a trim does not reach");
    uint64_t metadata = known(parts, "metadata_bytes");
    if (metadata >= verdict->notable_bytes) {
        json_t *finding =
            add(verdict, "metadata", metadata, "the tables of %s", resident_heap_name(heap).text);
        name_heap(finding, heap);
        advice_put(finding,
                   "they grow with the heap's peak and its threads; hpcmd %s heaps shows "
                   "each heap",
                   verdict->target);
    }
}

static void find_free_pages(const struct verdict *verdict)
{
    const json_t *stats = verdict->stats;
    if (!has_measured_heaps(stats)) {
        find_in_surveyed_heap(verdict, json_object_get(stats, "heap_resident"));
        return;
    }
    for (size_t i = 0; heap_at(stats, i) != NULL; i++) {
        const json_t *parts = json_object_get(heap_at(stats, i), "resident");
        if (json_object_get(parts, "arena_tops_bytes") != NULL) {
            find_in_surveyed_heap(verdict, parts);
        } else {
            find_in_measured_heap(verdict, heap_at(stats, i));
        }
    }
}

static void find_locked(const struct verdict *verdict)
{
    uint64_t locked = part(verdict, "heap_resident", "locked_bytes");
    if (locked >= verdict->notable_bytes) {
        advice_put(
            add(verdict, "locked", locked, "whole free pages that mlock keeps resident"),
            "no trim releases them: lock only what must stay in memory, not all with mlockall");
    }
}

static void find_hugetlb(const struct verdict *verdict)
{
    uint64_t bytes = known(verdict->stats, "hugetlb_bytes");
    if (bytes >= verdict->notable_bytes) {
        advice_put(add(verdict, "hugetlb", bytes,
                       "huge pages from the kernel's pool, which RSS does not count"),
                   "hpcmd %s maps shows each region", verdict->target);
    }
}

/* The resident memory that holds what the allocator counts as free: of its measured heaps, what
 * could not be divided, or else the other anonymous memory. */
static uint64_t room_for_counts(const struct verdict *verdict, const char *name, bool *is_measured)
{
    uint64_t bytes = 0;
    *is_measured = false;
    for (size_t i = 0; has_measured_heaps(verdict->stats) && heap_at(verdict->stats, i) != NULL;
         i++) {
        const json_t *heap = heap_at(verdict->stats, i);
        if (strcmp(json_get_text(heap, "allocator"), name) == 0) {
            *is_measured = true;
            bytes += known(json_object_get(heap, "resident"), "undivided_bytes");
        }
    }
    return *is_measured ? bytes : part(verdict, "resident", "anonymous_bytes");
}

/* An allocator also counts pages that were never written. Its figure is given as it is, unless too
 * little memory is resident for it to matter. Returns the figure, or 0. */
static uint64_t notable_count(const struct verdict *verdict, uint64_t count, uint64_t room)
{
    return count >= verdict->notable_bytes && room >= verdict->notable_bytes ? count : 0;
}

static const char *residency_remark(uint64_t count, uint64_t room)
{
    return count > room ? "; not all of it is resident" : "";
}

/* The sums of the findings that rest on the allocators' own counts, by where they lie. */
struct counted {
    uint64_t anonymous_bytes;
    uint64_t undivided_bytes;
};

static void find_in_counted_heap(const struct verdict *verdict, const json_t *heap,
                                 struct counted *sums)
{
    const char *name = json_get_text(json_object_get(heap, "allocator"), "name");
    bool is_measured = false;
    uint64_t room = room_for_counts(verdict, name, &is_measured);
    uint64_t reclaimable = notable_count(verdict, known(heap, "heap_reclaimable_bytes"), room);
    if (reclaimable > 0) {
        json_t *finding = add(verdict, "reclaimable", reclaimable,
                              "%.60s keeps whole free pages, by its own count%s", name,
                              residency_remark(reclaimable, room));
        json_put_text(finding, "allocator", name);
        advise_on_reclaimable(verdict, finding, finding);
    }
    uint64_t pinned =
        is_measured ? 0 : notable_count(verdict, known(heap, "heap_pinned_bytes"), room);
    if (pinned > 0) {
        advice_put(add(verdict, "fragmentation", pinned,
                       "free among live blocks, by %.60s's own count%s", name,
                       residency_remark(pinned, room)),
                   "a trim cannot release it; hpcmd %s malloc_info --raw shows the size classes",
                   verdict->target);
    }
    *(is_measured ? &sums->undivided_bytes : &sums->anonymous_bytes) += reclaimable + pinned;
}

static struct counted find_in_counted_heaps(const struct verdict *verdict)
{
    const json_t *others = json_object_get(verdict->stats, "other_allocators");
    struct counted sums = {0};
    find_in_counted_heap(verdict, verdict->stats, &sums);
    for (size_t i = 0; i < json_array_size(others); i++) {
        find_in_counted_heap(verdict, json_array_get(others, i), &sums);
    }
    return sums;
}

/* `counted_bytes` of it are in other findings. */
static void find_undivided(const struct verdict *verdict, uint64_t counted_bytes)
{
    for (size_t i = 0; has_measured_heaps(verdict->stats) && heap_at(verdict->stats, i) != NULL;
         i++) {
        const json_t *heap = heap_at(verdict->stats, i);
        uint64_t bytes = known(json_object_get(heap, "resident"), "undivided_bytes");
        uint64_t explained = min_u64(bytes, counted_bytes);
        counted_bytes -= explained;
        add_free(verdict, heap, "free", bytes - explained,
                 "has whole pages without a block: free memory, caches and metadata");
    }
}

/* Otherwise malloc's heap is among the anonymous memory. */
static bool tells_heap_apart(const json_t *stats)
{
    return json_object_get(json_object_get(stats, "resident"), "heap_bytes") != NULL;
}

static void add_outside(const struct verdict *verdict, uint64_t bytes, const char *summary)
{
    if (bytes >= verdict->notable_bytes) {
        advice_put(add(verdict, "outside_heap", bytes, "%s", summary),
                   "hpcmd %s maps shows each region%s", verdict->target,
                   if_running(verdict, ", and profile who maps more"));
    }
}

/* The blocks of the listed heaps but the first, which serves malloc(). */
static uint64_t other_heaps_bytes(const json_t *stats)
{
    const json_t *heaps = json_object_get(stats, "heaps");
    uint64_t bytes = 0;
    for (size_t i = 1; i < json_array_size(heaps); i++) {
        bytes += known(json_array_get(heaps, i), "bytes");
    }
    return bytes;
}

/* `counted_bytes` of the anonymous memory are in other findings. If they exceed it, they are not
 * all resident, and what is left over cannot be known. */
static void find_anonymous(const struct verdict *verdict, uint64_t counted_bytes, pid_t pid)
{
    struct buffer unlisted = {0};
    census_append_unlisted(verdict->stats, &unlisted);
    uint64_t bytes = 0;
    if (lists_several_heaps(verdict->stats) && !has_measured_heaps(verdict->stats)) {
        bytes = known(verdict->stats, "unexamined_bytes");
        /* What a listed heap counts is no part of that. */
        counted_bytes = unlisted.size > 0 ? counted_bytes : 0;
    } else if (tells_heap_apart(verdict->stats)) {
        bytes = part(verdict, "resident", "anonymous_bytes");
    } else if (unlisted.size > 0 || verdict->is_core) {
        bytes = known(verdict->stats, "unexamined_bytes");
    }
    counted_bytes +=
        runtime_parts_put_findings(verdict->findings, verdict->stats, verdict->notable_bytes, pid);
    bytes = bytes > counted_bytes ? bytes - counted_bytes : 0;
    if (unlisted.size == 0) {
        add_outside(verdict, bytes, "the program's mappings, a runtime's heap, or globals");
    } else if (bytes >= verdict->notable_bytes) {
        advice_put(add(verdict, "outside_heap", bytes,
                       "the heap of %.400s, whose blocks were not examined, and other mappings",
                       buffer_text(&unlisted)),
                   "hpcmd %s malloc_info shows what the allocator counts, and maps each region",
                   verdict->target);
    }
    buffer_free(&unlisted);
}

static void find_free_in_core(const struct verdict *verdict)
{
    /* glibc's free lists tell its free bytes, written or not. */
    const json_t *first = heap_at(verdict->stats, 0);
    bool is_counted = json_object_get(first, "written") == NULL ||
                      strcmp(json_get_text(first, "allocator"), "glibc") == 0;
    uint64_t bytes = known(verdict->stats, "heap_free_bytes");
    if (verdict->is_core && is_counted && bytes >= verdict->notable_bytes) {
        advice_put(add(verdict, "free", bytes,
                       "free in malloc's heap; a core does not tell how much of it was resident"),
                   "hpcmd %s malloc_info shows it by arena and size", verdict->target);
    }
    for (size_t i = is_counted ? 1 : 0; heap_at(verdict->stats, i) != NULL; i++) {
        const json_t *heap = heap_at(verdict->stats, i);
        const json_t *parts = json_object_get(heap, "written");
        add_free(verdict, heap, "free",
                 known(parts, "reclaimable_bytes") + known(parts, "kept_bytes"),
                 "kept whole free pages that had been written, and so were resident or in swap");
        add_free(verdict, heap, "free", known(parts, "undivided_bytes"),
                 "had written pages without a block: free memory, caches and metadata");
    }
}

static bool has_seen_all(const struct verdict *verdict)
{
    const json_t *stats = verdict->stats;
    if (json_object_get(verdict->blocks, "leaks") == NULL ||
        json_object_get(verdict->blocks, "owners") == NULL ||
        strcmp(json_get_text(stats, "coverage"), "complete") != 0 ||
        (json_object_get(stats, "other_allocators") != NULL && !lists_several_heaps(stats))) {
        return false;
    }
    /* Unless the further heaps were measured, their free pages may be anything. */
    if (lists_several_heaps(stats) && !has_measured_heaps(stats) &&
        json_object_get(heap_at(stats, 0), "written") == NULL) {
        return false;
    }
    if (tells_heap_apart(stats)) {
        return json_object_get(stats, "heap_resident") != NULL;
    }
    /* Where the heap lies among the anonymous memory, its blocks have to account for that. */
    return part(verdict, "resident", "anonymous_bytes") <
           known(stats, "heap_in_use_bytes") + other_heaps_bytes(stats) + verdict->notable_bytes;
}

/* A core has no RSS, so the shares are of the memory that it does tell of. */
static uint64_t size_of_process(const json_t *stats)
{
    if (json_object_get(stats, "core") == NULL) {
        return known(stats, "rss_bytes");
    }
    uint64_t written = 0;
    for (size_t i = 0; heap_at(stats, i) != NULL; i++) {
        written += resident_sum(json_object_get(heap_at(stats, i), "written"));
    }
    uint64_t counted = known(stats, "heap_in_use_bytes") + known(stats, "heap_free_bytes") +
                       other_heaps_bytes(stats);
    return max_u64(written, counted) + known(stats, "unexamined_bytes");
}

bool findings_put(json_t *stats, const json_t *blocks, pid_t pid, struct error *err)
{
    uint64_t rss_bytes = size_of_process(stats);
    const char *core = json_string_value(json_object_get(stats, "core"));
    struct buffer target = {0};
    if (core != NULL) {
        advice_append_word(&target, "", core);
        advice_append_word(&target, " --exe ", places_get()->program);
        advice_append_word(&target, " --sysroot ", places_get()->sysroot);
    } else {
        buffer_printf(&target, "%d", pid);
    }
    struct verdict verdict = {json_put_array(stats, "findings"),
                              stats,
                              blocks,
                              rss_bytes,
                              max_u64(LEAST_BYTES, rss_bytes / SHARE_DIVISOR),
                              buffer_text(&target),
                              core != NULL};
    find_leak(&verdict);
    bool ok = find_holders(&verdict, err);
    missing_put_note(stats, blocks, verdict.notable_bytes, pid);
    find_largest_types(&verdict);
    find_fragmentation(&verdict);
    find_free_pages(&verdict);
    find_free_in_core(&verdict);
    find_locked(&verdict);
    find_hugetlb(&verdict);
    struct counted counted = find_in_counted_heaps(&verdict);
    find_undivided(&verdict, counted.undivided_bytes);
    find_anonymous(&verdict, counted.anonymous_bytes, pid);
    add_outside(&verdict, part(&verdict, "resident", "shared_bytes"), "shared memory");
    add_outside(&verdict, part(&verdict, "resident", "stacks_bytes"), "the threads' stacks");
    const json_t *leaks = json_object_get(blocks, "leaks");
    if (json_array_size(verdict.findings) == 0 && has_seen_all(&verdict)) {
        json_t *finding =
            known(leaks, "leaked_bytes") > 0
                ? add(&verdict, "healthy", 0, "nothing stands out; only %s has leaked",
                      label_bytes(leaks, "leaked_bytes").text)
                : add(&verdict, "healthy", 0, "nothing has leaked, and nothing stands out");
        advice_put(finding,
                   core != NULL ? "to see what has grown: hpcmd analyze %s EARLIER_CORE"
                                : "if it grows: hpcmd %s native_stats --baseline, later --diff",
                   verdict.target);
    }
    buffer_free(&target);
    return ok && ((verdict.findings != NULL && json_sort_down(verdict.findings, "bytes")) ||
                  error_no_memory(err));
}
