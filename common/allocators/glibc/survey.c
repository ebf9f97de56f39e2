/* Which resident pages are free, and which of those a trim would give back. A trim first merges the
 * fast chunks with their free neighbours, so what counts is each run of adjoining free chunks.
 */
#include "common/allocators/glibc/scan.h"
#include "common/os/proc.h"
#include "common/os/residency.h"
#include "common/os/subject.h"

struct surveyor {
    struct heap_survey *survey;
    const struct maps *smaps; /* empty if no page is locked */
    const struct scanned_arena *scanned;
    struct residency residency;
    bool counts_swap;
};

static uint64_t count_locked(struct surveyor *surveyor, struct range pages)
{
    uint64_t bytes = 0;
    for (const struct mapping *mapping = NULL;
         pages.start < pages.end && (mapping = maps_find(surveyor->smaps, pages.start)) != NULL;
         pages.start = mapping->end) {
        struct range part = {pages.start, min_u64(pages.end, mapping->end)};
        bytes += mapping->is_locked ? residency_count_bytes(&surveyor->residency, part) : 0;
    }
    return bytes;
}

static void count_run(void *context, struct range found)
{
    struct surveyor *surveyor = context;
    struct heap_survey *survey = surveyor->survey;
    const struct scanned_arena *scanned = surveyor->scanned;
    struct residency *residency = &surveyor->residency;
    struct range run = arena_clip(&scanned->arena, found);
    struct range whole = chunk_whole_pages(run);
    if (whole.start >= whole.end) {
        survey->pinned_bytes += residency_count_bytes(residency, run);
        return;
    }
    survey->pinned_bytes +=
        residency_count_bytes(residency, (struct range){run.start, whole.start});
    uint64_t resident = residency_count_bytes(residency, whole);
    survey->pinned_bytes += residency_count_bytes(residency, (struct range){whole.end, run.end});
    /* Of the tops, a trim lowers only the one at the program break. That works on locked pages. */
    bool is_top = run.end == scanned->top.end;
    if (is_top && !scanned->ends_at_break) {
        survey->top_bytes += resident;
        return;
    }
    uint64_t locked = is_top ? 0 : count_locked(surveyor, whole);
    uint64_t reclaimable = resident - min_u64(locked, resident); /* they were counted twice */
    survey->locked_bytes += resident - reclaimable;
    survey->reclaimable_bytes += reclaimable;
    survey->secondary_reclaimable_bytes += scanned->arena.number > 0 ? reclaimable : 0;
    survey->swapped_bytes += surveyor->counts_swap ? residency_count_swapped(residency, whole) : 0;
}

static bool count_runs(struct surveyor *surveyor, const struct glibc_scan *scan, bool has_swap)
{
    struct heap_survey *survey = surveyor->survey;
    residency_open(&surveyor->residency, surveyor->smaps->list.count > 0 ? surveyor->smaps : NULL);
    surveyor->residency.looks_ahead = true;
    surveyor->counts_swap = has_swap && residency_sees_swap(&surveyor->residency);
    bool ok = true;
    for (size_t i = 0; ok && i < scan->arenas.count; i++) {
        surveyor->scanned = &scan->arenas.items[i];
        ok = free_set_each_run(&surveyor->scanned->set, count_run, surveyor);
    }
    if (has_swap && !surveyor->counts_swap) {
        survey->swapped_bytes = FIGURE_UNKNOWN;
    }
    if (!residency_is_sure(&surveyor->residency, survey->reclaimable_bytes + survey->top_bytes +
                                                     survey->pinned_bytes + survey->locked_bytes)) {
        survey->reclaimable_bytes = survey->pinned_bytes = FIGURE_UNKNOWN;
        survey->note =
            subject_get().folder == NULL
                ? "a core file does not tell which pages were resident"
                : "the process may not ask the kernel which of its free pages are resident";
    }
    residency_close(&surveyor->residency);
    return ok;
}

static bool add_mapped(const struct glibc_scan *scan, const struct maps *maps,
                       struct heap_survey *survey, struct error *err)
{
    mapped_list found = {0};
    bool ok = scan_find_mapped(scan, maps, survey, &found, err);
    survey->system_bytes = scan->stats.system_bytes + mapped_total_bytes(scan->layout, &found);
    for (size_t i = 0; ok && i < found.count; i++) {
        ok = ARRAY_PUSH(&survey->areas,
                        (struct heap_area){found.items[i].owned, AREA_OF_ONE_BLOCK}) ||
             error_no_memory(err);
    }
    if (!mapped_is_complete(scan->layout, &found) && survey->note == NULL) {
        survey->note = "mapped blocks were changing while they were sought, so some may count as "
                       "other anonymous memory";
    }
    ARRAY_SORT(&survey->areas, array_compare_keys);
    ARRAY_FREE(&found);
    return ok;
}

static bool status_has(const struct buffer *status, const char *key)
{
    uint64_t bytes = proc_number(buffer_text(status), key);
    return bytes != 0 && bytes != FIGURE_UNKNOWN;
}

bool glibc_read_flags(struct maps *smaps, bool *has_swap, struct error *err)
{
    struct buffer status = {0};
    if (subject_get().folder != NULL) {
        proc_read(&status, "%s/status", subject_get().folder);
    }
    bool is_needed = status_has(&status, "VmLck") || status_has(&status, "HugetlbPages");
    *has_swap = status_has(&status, "VmSwap");
    buffer_free(&status);
    return !is_needed || subject_read_maps(smaps, "smaps", err);
}

bool glibc_survey(const struct heap_scan *handle, const struct maps *smaps,
                  struct heap_survey *survey, struct error *err)
{
    const struct glibc_scan *scan = handle->state;
    struct maps own = {0};
    bool has_swap = false;
    struct surveyor surveyor = {.survey = survey, .smaps = smaps != NULL ? smaps : &own};
    survey->arenas = scan->arenas.count;
    survey->system_bytes = handle->in_use_bytes + handle->free_bytes;
    survey->free_bytes = handle->free_bytes;
    survey->note = scan->stats.note;
    bool ok = smaps != NULL ? scan_list_areas(scan, smaps, survey) || error_no_memory(err)
                            : glibc_read_flags(&own, &has_swap, err);
    ok = ok && (count_runs(&surveyor, scan, has_swap) || error_no_memory(err));
    if (ok && smaps != NULL) {
        ok = add_mapped(scan, smaps, survey, err);
    }
    maps_free(&own);
    return ok;
}
