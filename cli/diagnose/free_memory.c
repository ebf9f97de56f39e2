/* A heap's free memory is known in one of three ways, from the surest to the least sure. glibc's
 * heap is surveyed: its free lists say which free pages are resident. A heap that has a walker is
 * measured, page by page, in a snapshot. Any other is only counted, by the allocator itself, and
 * that count includes pages that were never written.
 */
#include "cli/diagnose/free_memory.h"

#include <string.h>

#include "cli/diagnose/advice.h"
#include "cli/diagnose/remedies.h"
#include "cli/owners/words.h"
#include "cli/render/resident.h"
#include "common/array.h"
#include "common/runtimes/python/names.h"

enum {
    MANY_ARENAS = 8
};

static uint64_t pinned_by_python(const struct diagnosis *diagnosis)
{
    uint64_t bytes = 0;
    for (size_t i = 0; stats_heap(diagnosis->stats, i) != NULL; i++) {
        const json_t *heap = stats_heap(diagnosis->stats, i);
        if (strcmp(json_get_text(heap, "allocator"), PYTHON_HEAP) == 0) {
            bytes += json_get_or_zero(
                json_object_get(heap, diagnosis->is_core ? "written" : "resident"), "pinned_bytes");
        }
    }
    return bytes;
}

static void find_fragmentation(const struct diagnosis *diagnosis)
{
    uint64_t pinned = diagnosis_figure(diagnosis, "heap_resident", "pinned_bytes");
    /* In a core, glibc's pinned bytes are left to the finding on its free bytes. */
    for (size_t i = 0; stats_heap(diagnosis->stats, i) != NULL; i++) {
        const json_t *heap = stats_heap(diagnosis->stats, i);
        if (i > 0 || strcmp(json_get_text(heap, "allocator"), "glibc") != 0) {
            pinned += json_get_or_zero(json_object_get(heap, "written"), "pinned_bytes");
        }
    }
    json_t *survivors = json_object_get(diagnosis->blocks, "survivors");
    const json_t *worst = json_array_get(survivors, 0);
    if (pinned < diagnosis->notable_bytes) {
        return;
    }
    bool is_most = words_mostly(survivors, "pinned_bytes", pinned) != NULL;
    bool is_of_python = pinned_by_python(diagnosis) > pinned / 2;
    const char *where = is_of_python ? ", most of it in Python's arenas" : "";
    const char *extent = is_most ? "mostly" : "in part";
    json_t *finding =
        worst != NULL
            ? diagnosis_add(diagnosis, "fragmentation", pinned,
                            "free%s, but pinned %s by %s of %.200s", where, extent,
                            label_blocks(worst, "blocks").text, json_get_text(worst, "name"))
            : diagnosis_add(diagnosis, "fragmentation", pinned,
                            "free%s, but pinned by live blocks on the same pages", where);
    json_object_set(finding, "survivors", survivors);
    advice_put(finding, "no trim releases it: %s; hpcmd %s holders shows who keeps them",
               is_of_python
                   ? "Python gives back only an empty arena, so make these before or after the "
                     "many short-lived objects"
                   : "allocate these apart from short-lived blocks",
               diagnosis->target);
}

/* `heap` may be NULL for glibc's. */
static void advise_on_reclaimable(const struct diagnosis *diagnosis, json_t *finding,
                                  const json_t *heap)
{
    struct buffer text = {0};
    if (remedies_rule_out_trim(diagnosis->stats)) {
        buffer_printf(&text, "the agent cannot be loaded to release them");
    } else if (json_object_get(heap, "resident") != NULL && !json_get_flag(heap, "can_trim")) {
        buffer_printf(&text, "hpcmd %s trim --dry-run tells whether the agent can release them",
                      diagnosis->target);
    } else {
        buffer_printf(&text, "hpcmd %s trim gives them back", diagnosis->target);
    }
    if (remedies_find_delay(heap) != NULL && !remedies_rule_out_trim(diagnosis->stats)) {
        buffer_printf(&text, ", though %s", remedies_find_delay(heap));
    }
    if (heap != NULL && strcmp(json_get_text(heap, "allocator"), "glibc") != 0) {
        remedies_append_setting(heap, false, "; to keep fewer, ", &text);
    } else if (remedies_rule_out_trim(diagnosis->stats)) {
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
static void find_in_surveyed_heap(const struct diagnosis *diagnosis, const json_t *parts)
{
    uint64_t arenas = json_get_or_zero(diagnosis->stats, "arenas");
    uint64_t tops = json_get_or_zero(parts, "arena_tops_bytes");
    uint64_t reclaimable = json_get_or_zero(parts, "reclaimable_bytes");
    /* This figure also counts swapped pages. Where that shows, the arenas' share is not known. */
    uint64_t secondary = json_get_or_zero(diagnosis->stats, "secondary_reclaimable_bytes");
    uint64_t scattered = arenas >= MANY_ARENAS && secondary <= reclaimable ? secondary : 0;
    if (tops + scattered >= diagnosis->notable_bytes) {
        reclaimable -= scattered;
        json_t *finding = diagnosis_add(diagnosis, "arenas", tops + scattered,
                                        "free in %s arenas; a trim would release %s of it",
                                        units_count(arenas).text, units_bytes(scattered).text);
        const char *meanwhile =
            remedies_rule_out_trim(diagnosis->stats) ? "" : "; until then, run trim";
        advice_put(finding, "start the program with MALLOC_ARENA_MAX=%d%s", arenas > 2 ? 2 : 1,
                   tops > scattered ? " or MALLOC_TRIM_THRESHOLD_=131072" : meanwhile);
    }
    if (reclaimable >= diagnosis->notable_bytes) {
        advise_on_reclaimable(diagnosis,
                              diagnosis_add(diagnosis, "reclaimable", reclaimable,
                                            "the allocator keeps whole free pages"),
                              NULL);
    }
}

static void add_free(const struct diagnosis *diagnosis, const json_t *heap, const char *kind,
                     uint64_t bytes, const char *about)
{
    if (bytes < diagnosis->notable_bytes) {
        return;
    }
    json_t *finding =
        diagnosis_add(diagnosis, kind, bytes, "%s %s", resident_heap_name(heap).text, about);
    name_heap(finding, heap);
    struct buffer text = {0};
    remedies_append_setting(heap, strcmp(kind, "kept") == 0 && !remedies_rule_out_trim(heap), "",
                            &text);
    if (text.size == 0) {
        buffer_printf(&text, "hpcmd %s heaps shows how each heap divides", diagnosis->target);
    }
    advice_put(finding, "%s", buffer_text(&text));
    buffer_free(&text);
}

static void find_in_measured_heap(const struct diagnosis *diagnosis, const json_t *heap)
{
    const json_t *parts = json_object_get(heap, "resident");
    uint64_t reclaimable = json_get_or_zero(parts, "reclaimable_bytes");
    if (reclaimable >= diagnosis->notable_bytes) {
        json_t *finding = diagnosis_add(diagnosis, "reclaimable", reclaimable,
                                        "%s keeps whole free pages", resident_heap_name(heap).text);
        name_heap(finding, heap);
        advise_on_reclaimable(diagnosis, finding, heap);
    }
    add_free(diagnosis, heap, "kept", json_get_or_zero(parts, "kept_bytes"),
             remedies_rule_out_trim(heap)
                 ? "keeps whole free pages, and the agent has no call to release them"
                 : "keeps whole free pages that a trim does not reach");
    uint64_t metadata = json_get_or_zero(parts, "metadata_bytes");
    if (metadata >= diagnosis->notable_bytes) {
        json_t *finding = diagnosis_add(diagnosis, "metadata", metadata, "the metadata of %s",
                                        resident_heap_name(heap).text);
        name_heap(finding, heap);
        advice_put(
            finding,
            "it grows with the heap's peak size and the number of threads; hpcmd %s heaps shows "
            "each heap",
            diagnosis->target);
    }
}

static void find_free_pages(const struct diagnosis *diagnosis)
{
    const json_t *stats = diagnosis->stats;
    if (!stats_have_measured_heaps(stats)) {
        find_in_surveyed_heap(diagnosis, json_object_get(stats, "heap_resident"));
        return;
    }
    for (size_t i = 0; stats_heap(stats, i) != NULL; i++) {
        const json_t *parts = json_object_get(stats_heap(stats, i), "resident");
        if (json_object_get(parts, "arena_tops_bytes") != NULL) {
            find_in_surveyed_heap(diagnosis, parts);
        } else {
            find_in_measured_heap(diagnosis, stats_heap(stats, i));
        }
    }
}

static void find_free_in_core(const struct diagnosis *diagnosis)
{
    /* glibc's free lists tell its free bytes, written or not. */
    const json_t *first = stats_heap(diagnosis->stats, 0);
    bool is_counted = json_object_get(first, "written") == NULL ||
                      strcmp(json_get_text(first, "allocator"), "glibc") == 0;
    uint64_t bytes = json_get_or_zero(diagnosis->stats, "heap_free_bytes");
    if (diagnosis->is_core && is_counted && bytes >= diagnosis->notable_bytes) {
        advice_put(diagnosis_add(
                       diagnosis, "free", bytes,
                       "free in malloc's heap; a core does not tell how much of it was resident"),
                   "hpcmd %s malloc_info shows it by arena and size", diagnosis->target);
    }
    for (size_t i = is_counted ? 1 : 0; stats_heap(diagnosis->stats, i) != NULL; i++) {
        const json_t *heap = stats_heap(diagnosis->stats, i);
        const json_t *parts = json_object_get(heap, "written");
        add_free(diagnosis, heap, "free",
                 json_get_or_zero(parts, "reclaimable_bytes") +
                     json_get_or_zero(parts, "kept_bytes"),
                 "kept whole free pages that had been written, and so were resident or in swap");
        add_free(diagnosis, heap, "free", json_get_or_zero(parts, "undivided_bytes"),
                 "had written pages without a block: free memory, caches and metadata");
    }
}

static void find_locked(const struct diagnosis *diagnosis)
{
    uint64_t locked = diagnosis_figure(diagnosis, "heap_resident", "locked_bytes");
    if (locked >= diagnosis->notable_bytes) {
        advice_put(
            diagnosis_add(diagnosis, "locked", locked,
                          "whole free pages that mlock keeps resident"),
            "no trim releases them: lock only what must stay in memory, not all with mlockall");
    }
}

/* The resident memory that holds what the allocator counts as free: of its measured heaps, what
 * could not be divided, or else the other anonymous memory. */
static uint64_t room_for_counts(const struct diagnosis *diagnosis, const char *name,
                                bool *is_measured)
{
    uint64_t bytes = 0;
    *is_measured = false;
    for (size_t i = 0;
         stats_have_measured_heaps(diagnosis->stats) && stats_heap(diagnosis->stats, i) != NULL;
         i++) {
        const json_t *heap = stats_heap(diagnosis->stats, i);
        if (strcmp(json_get_text(heap, "allocator"), name) == 0) {
            *is_measured = true;
            bytes += json_get_or_zero(json_object_get(heap, "resident"), "undivided_bytes");
        }
    }
    return *is_measured ? bytes : diagnosis_figure(diagnosis, "resident", "anonymous_bytes");
}

/* An allocator also counts pages that were never written. Its figure is given as it is, unless too
 * little memory is resident for it to matter. Returns the figure, or 0. */
static uint64_t notable_count(const struct diagnosis *diagnosis, uint64_t count, uint64_t room)
{
    return count >= diagnosis->notable_bytes && room >= diagnosis->notable_bytes ? count : 0;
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

static void find_in_counted_heap(const struct diagnosis *diagnosis, const json_t *heap,
                                 struct counted *sums)
{
    const char *name = json_get_text(json_object_get(heap, "allocator"), "name");
    bool is_measured = false;
    uint64_t room = room_for_counts(diagnosis, name, &is_measured);
    uint64_t reclaimable =
        notable_count(diagnosis, json_get_or_zero(heap, "heap_reclaimable_bytes"), room);
    if (reclaimable > 0) {
        json_t *finding = diagnosis_add(diagnosis, "reclaimable", reclaimable,
                                        "%.60s keeps whole free pages, by its own count%s", name,
                                        residency_remark(reclaimable, room));
        json_put_text(finding, "allocator", name);
        advise_on_reclaimable(diagnosis, finding, finding);
    }
    uint64_t pinned =
        is_measured ? 0
                    : notable_count(diagnosis, json_get_or_zero(heap, "heap_pinned_bytes"), room);
    if (pinned > 0) {
        advice_put(diagnosis_add(diagnosis, "fragmentation", pinned,
                                 "free among live blocks, by %.60s's own count%s", name,
                                 residency_remark(pinned, room)),
                   "a trim cannot release it; hpcmd %s malloc_info --raw shows the size classes",
                   diagnosis->target);
    }
    *(is_measured ? &sums->undivided_bytes : &sums->anonymous_bytes) += reclaimable + pinned;
}

static struct counted find_in_counted_heaps(const struct diagnosis *diagnosis)
{
    const json_t *others = json_object_get(diagnosis->stats, "other_allocators");
    struct counted sums = {0};
    find_in_counted_heap(diagnosis, diagnosis->stats, &sums);
    for (size_t i = 0; i < json_array_size(others); i++) {
        find_in_counted_heap(diagnosis, json_array_get(others, i), &sums);
    }
    return sums;
}

/* `counted_bytes` of the undivided memory are in other findings. */
static void find_undivided(const struct diagnosis *diagnosis, uint64_t counted_bytes)
{
    for (size_t i = 0;
         stats_have_measured_heaps(diagnosis->stats) && stats_heap(diagnosis->stats, i) != NULL;
         i++) {
        const json_t *heap = stats_heap(diagnosis->stats, i);
        uint64_t bytes = json_get_or_zero(json_object_get(heap, "resident"), "undivided_bytes");
        uint64_t explained = min_u64(bytes, counted_bytes);
        counted_bytes -= explained;
        add_free(diagnosis, heap, "free", bytes - explained,
                 "has whole pages without a block: free memory, caches and metadata");
    }
}

uint64_t free_memory_find(const struct diagnosis *diagnosis)
{
    find_fragmentation(diagnosis);
    find_free_pages(diagnosis);
    find_free_in_core(diagnosis);
    find_locked(diagnosis);
    struct counted counted = find_in_counted_heaps(diagnosis);
    find_undivided(diagnosis, counted.undivided_bytes);
    return counted.anonymous_bytes;
}
