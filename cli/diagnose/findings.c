/* The findings on live and leaked blocks. free_memory.c and non_heap.c add the others. */
#include "cli/diagnose/findings.h"

#include <string.h>

#include "cli/diagnose/advice.h"
#include "cli/diagnose/free_memory.h"
#include "cli/diagnose/non_heap.h"
#include "cli/diagnose/suspects.h"
#include "cli/owners/missing.h"
#include "cli/owners/words.h"
#include "cli/render/resident.h"
#include "cli/render/table.h"
#include "cli/symbols/places.h"
#include "common/array.h"
#include "common/runtimes/jvm/java_heap.h"
#include "common/runtimes/python/names.h"

#define MIN_BYTES (8 * MIB)
#define MIN_LEAK_BYTES (64 * KIB)

enum {
    SHARE_DIVISOR = 10,
    LEAK_SHARE_DIVISOR = 200,
    MAX_HOLDERS = 5,
    MAX_TYPES = 3
};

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
        uint64_t more = json_get_flag(group, "reference_counted")
                            ? json_get_or_zero(group, "direct_blocks")
                            : 0;
        json_put_figure(by_class, class, json_get_or_zero(by_class, class) + more);
        all += more;
        if (json_get_or_zero(by_class, class) > *objects) {
            *objects = json_get_or_zero(by_class, class);
            name = class;
        }
    }
    json_decref(by_class);
    return all > json_get_or_zero(leaks, "direct_blocks") / 2 ? name : NULL;
}

static void find_leak(const struct diagnosis *diagnosis)
{
    const json_t *leaks = json_object_get(diagnosis->blocks, "leaks");
    uint64_t bytes = json_get_or_zero(leaks, "leaked_bytes");
    const char *mostly = words_mostly(json_object_get(leaks, "groups"), "bytes", bytes);
    if (bytes < max_u64(MIN_LEAK_BYTES, diagnosis->rss_bytes / LEAK_SHARE_DIVISOR)) {
        return;
    }
    uint64_t objects = 0;
    const char *class = find_forgotten(leaks, &objects);
    if (class != NULL) {
        json_t *finding = diagnosis_add(
            diagnosis, "leak", bytes,
            "nothing leads to %s; only a forgotten reference count keeps %s of %.200s",
            label_blocks(leaks, "leaked_blocks").text, units_count(objects).text, class);
        json_put_text(finding, "type", class);
        advice_put(finding,
                   "look for a missing Py_DECREF in an extension that handles them; hpcmd %s leaks "
                   "lists all classes",
                   diagnosis->target);
        return;
    }
    json_t *finding = diagnosis_add(diagnosis, "leak", bytes, "nothing leads to %s%s%.200s",
                                    label_blocks(leaks, "leaked_blocks").text,
                                    mostly != NULL ? ", mostly " : " of various kinds",
                                    mostly != NULL ? mostly : "");
    advice_put(finding, "hpcmd %s leaks lists them%s", diagnosis->target,
               diagnosis_if_running(diagnosis, ", with stacks after profile_start"));
}

/* A block's size counts whether or not its pages were ever written. This bounds the resident bytes
 * of all blocks together. */
static uint64_t max_resident_bytes(const struct diagnosis *diagnosis)
{
    if (diagnosis->is_core) {
        return FIGURE_UNKNOWN;
    }
    uint64_t in_use =
        json_get_figure(json_object_get(diagnosis->stats, "heap_resident"), "in_use_bytes");
    bool is_lone = !stats_list_several_heaps(diagnosis->stats) &&
                   json_object_get(diagnosis->stats, "other_allocators") == NULL;
    bool tells_in_use =
        in_use != FIGURE_UNKNOWN && (is_lone || stats_have_measured_heaps(diagnosis->stats));
    return tells_in_use ? in_use : json_get_figure(diagnosis->stats, "rss_bytes");
}

static void append_residency(const struct diagnosis *diagnosis, json_t *finding, struct buffer *out)
{
    uint64_t bytes = json_get_or_zero(finding, "bytes");
    uint64_t resident = max_resident_bytes(diagnosis);
    if (words_exceeds(bytes, resident)) {
        json_put_figure(finding, "resident_at_most_bytes", resident);
        buffer_printf(out, "; %s is allocated, but at most %s of it is resident",
                      units_bytes(bytes).text, units_bytes(resident).text);
    }
}

static void add_holder(const struct diagnosis *diagnosis, const json_t *owner)
{
    const char *path = json_get_text(owner, "path");
    json_t *finding =
        diagnosis_add(diagnosis, "holder", json_get_or_zero(owner, "bytes"), "%s", path);
    json_put_text(finding, "name", json_get_text(owner, "root"));
    json_put_text(finding, "path", path);
    json_object_set(finding, "type", json_object_get(owner, "type"));
    struct buffer about = {0};
    words_append_about(owner, &about);
    append_residency(diagnosis, finding, &about);
    bool is_of_java = strstr(json_get_text(owner, "root"), JAVA_HEAP_NAME) != NULL;
    buffer_printf(&about, "%s", is_of_java ? "; Java objects hold this native memory" : "");
    json_put_text(finding, "about", buffer_text(&about));
    struct buffer text = {0};
    buffer_printf(&text, "%s: %s", words_title(owner), buffer_text(&about));
    json_put_text(finding, "summary", buffer_text(&text));
    buffer_free(&text);
    advice_append_under(&text, path);
    bool is_garbage = strcmp(json_get_text(owner, "root"), PYTHON_GARBAGE) == 0;
    advice_put(finding, "%shpcmd %s holders%s",
               is_garbage ? "gc.collect() frees it, so see whether the collector is off; " : "",
               diagnosis->target, buffer_text(&text));
    buffer_free(&text);
    buffer_free(&about);
}

/* A holder that is too large on its own says so itself. */
static void note_joint_residency(const struct diagnosis *diagnosis, json_t *result)
{
    uint64_t bytes = 0;
    size_t i = 0;
    const json_t *finding = NULL;
    json_array_foreach (diagnosis->findings, i, finding) {
        if (json_object_get(finding, "resident_at_most_bytes") != NULL) {
            return;
        }
        if (strcmp(json_get_text(finding, "kind"), "holder") == 0) {
            bytes += json_get_or_zero(finding, "bytes");
        }
    }
    uint64_t resident = max_resident_bytes(diagnosis);
    if (words_exceeds(bytes, resident)) {
        json_put_note(result,
                      "the holders have %s allocated together, but at most %s of it is resident",
                      units_bytes(bytes).text, units_bytes(resident).text);
    }
}

static bool find_holders(const struct diagnosis *diagnosis, struct error *err)
{
    json_t *suspects = json_array();
    bool ok = suspects_find(diagnosis->blocks, diagnosis->notable_bytes, suspects, err);
    for (size_t i = 0; ok && i < min_u64(MAX_HOLDERS, json_array_size(suspects)); i++) {
        add_holder(diagnosis, json_array_get(suspects, i));
    }
    json_decref(suspects);
    return ok;
}

/* There are types only where there was no room to find the holders. */
static void find_largest_types(const struct diagnosis *diagnosis)
{
    const json_t *blocks = diagnosis->blocks;
    uint64_t live = json_get_or_zero(blocks, "bytes") -
                    json_get_or_zero(json_object_get(blocks, "leaks"), "leaked_bytes");
    const json_t *types = json_object_get(blocks, "types");
    if (types == NULL || live < diagnosis->notable_bytes) {
        return;
    }
    struct buffer list = {0};
    json_t *largest = json_array();
    for (size_t i = 0; i < min_u64(MAX_TYPES, json_array_size(types)); i++) {
        json_t *type = json_array_get(types, i);
        if (i > 0 && json_get_or_zero(type, "bytes") < live / 100) {
            break;
        }
        buffer_printf(&list, "%s%.200s (%s in %s)", i > 0 ? ", " : "", json_get_text(type, "name"),
                      label_bytes(type, "bytes").text, label_blocks(type, "blocks").text);
        json_array_append(largest, type);
    }
    json_t *finding = diagnosis_add(
        diagnosis, "in_use", live,
        "live blocks whose holders are not known; the largest types are %s", buffer_text(&list));
    json_object_set_new(finding, "types", largest);
    advice_put(finding, "hpcmd %s holders, run outside the process's cgroup, shows who keeps them",
               diagnosis->target);
    buffer_free(&list);
}

/* Sums the blocks of all listed heaps but the first, which serves malloc(). */
static uint64_t other_heaps_bytes(const json_t *stats)
{
    const json_t *heaps = json_object_get(stats, "heaps");
    uint64_t bytes = 0;
    for (size_t i = 1; i < json_array_size(heaps); i++) {
        bytes += json_get_or_zero(json_array_get(heaps, i), "bytes");
    }
    return bytes;
}

static bool has_seen_all(const struct diagnosis *diagnosis)
{
    const json_t *stats = diagnosis->stats;
    if (json_object_get(diagnosis->blocks, "leaks") == NULL ||
        json_object_get(diagnosis->blocks, "owners") == NULL ||
        strcmp(json_get_text(stats, "coverage"), "complete") != 0 ||
        (json_object_get(stats, "other_allocators") != NULL && !stats_list_several_heaps(stats))) {
        return false;
    }
    /* Unless the further heaps were measured, their free pages may be anything. */
    if (stats_list_several_heaps(stats) && !stats_have_measured_heaps(stats) &&
        json_object_get(stats_heap(stats, 0), "written") == NULL) {
        return false;
    }
    if (stats_tell_heap_apart(stats)) {
        return json_object_get(stats, "heap_resident") != NULL;
    }
    /* Where the heap lies among the anonymous memory, its blocks have to account for that. */
    return diagnosis_figure(diagnosis, "resident", "anonymous_bytes") <
           json_get_or_zero(stats, "heap_in_use_bytes") + other_heaps_bytes(stats) +
               diagnosis->notable_bytes;
}

static void add_healthy(const struct diagnosis *diagnosis)
{
    const json_t *leaks = json_object_get(diagnosis->blocks, "leaks");
    json_t *finding =
        json_get_or_zero(leaks, "leaked_bytes") > 0
            ? diagnosis_add(diagnosis, "healthy", 0, "nothing stands out; only %s has leaked",
                            label_bytes(leaks, "leaked_bytes").text)
            : diagnosis_add(diagnosis, "healthy", 0, "nothing has leaked, and nothing stands out");
    advice_put(finding,
               diagnosis->is_core ? "to see what has grown: hpcmd analyze %s EARLIER_CORE"
                                  : "to see whether it grows, run hpcmd %s native_stats --baseline "
                                    "now, and later with --diff",
               diagnosis->target);
}

/* A core has no RSS, so the shares are of the memory that it does tell of. */
static uint64_t size_of_process(const json_t *stats)
{
    if (json_object_get(stats, "core") == NULL) {
        return json_get_or_zero(stats, "rss_bytes");
    }
    uint64_t written = 0;
    for (size_t i = 0; stats_heap(stats, i) != NULL; i++) {
        written += resident_sum(json_object_get(stats_heap(stats, i), "written"));
    }
    uint64_t counted = json_get_or_zero(stats, "heap_in_use_bytes") +
                       json_get_or_zero(stats, "heap_free_bytes") + other_heaps_bytes(stats);
    return max_u64(written, counted) + json_get_or_zero(stats, "unexamined_bytes");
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
    struct diagnosis diagnosis = {.findings = json_put_array(stats, "findings"),
                                  .stats = stats,
                                  .blocks = blocks,
                                  .rss_bytes = rss_bytes,
                                  .notable_bytes = max_u64(MIN_BYTES, rss_bytes / SHARE_DIVISOR),
                                  .target = buffer_text(&target),
                                  .pid = pid,
                                  .is_core = core != NULL};
    find_leak(&diagnosis);
    bool ok = find_holders(&diagnosis, err);
    note_joint_residency(&diagnosis, stats);
    missing_put_note(stats, blocks, diagnosis.notable_bytes, pid);
    find_largest_types(&diagnosis);
    uint64_t counted_bytes = free_memory_find(&diagnosis);
    non_heap_find(&diagnosis, counted_bytes);
    if (json_array_size(diagnosis.findings) == 0 && has_seen_all(&diagnosis)) {
        add_healthy(&diagnosis);
    }
    buffer_free(&target);
    return ok && ((diagnosis.findings != NULL && json_sort_down(diagnosis.findings, "bytes")) ||
                  error_no_memory(err));
}
