#include <stdio.h>

#include "protocol/results/results.h"

struct prediction {
    uint64_t reclaimable_bytes;
    uint64_t free_bytes;
};

static bool explain_no_prediction(const struct allocator *allocator, const char *note,
                                  struct error *err)
{
    if (note == NULL) {
        return allocator_unsupported(allocator, "predict a trim of", err);
    }
    error_set(err, ERROR_UNSUPPORTED, "a trim cannot be predicted: %s", note);
    return error_hint(err, "malloc_info shows how much of the heap is free");
}

static void put_survey(const struct heap_survey *survey, struct prediction *sums, json_t *result)
{
    sums->reclaimable_bytes += survey->reclaimable_bytes;
    sums->free_bytes = figure_add(sums->free_bytes, survey->free_bytes);
    if (survey->swapped_bytes == FIGURE_UNKNOWN) {
        json_put_note(result, "a trim also releases the free pages that are in swap, which the "
                              "process may not ask the kernel about");
    } else {
        sums->reclaimable_bytes += survey->swapped_bytes;
    }
    if (survey->locked_bytes > 0) {
        json_put_note(result, "another %s of whole free pages is locked in memory",
                      units_bytes(survey->locked_bytes).text);
    }
    if (survey->note != NULL) {
        json_put_note(result, "%s", survey->note);
    }
}

static bool add_surveyed(const struct allocator *allocator, struct prediction *sums, json_t *result,
                         struct error *err)
{
    struct heap_scan scan = {.for_survey = true};
    struct heap_survey survey = {0};
    bool ok = allocator_scan(allocator, &scan, UINT64_MAX, err) &&
              allocator->survey(&scan, NULL, &survey, err) &&
              (survey.reclaimable_bytes != FIGURE_UNKNOWN ||
               explain_no_prediction(allocator, survey.note, err));
    if (ok) {
        put_survey(&survey, sums, result);
    }
    allocator_end_scan(allocator, &scan);
    ARRAY_FREE(&survey.areas);
    return ok;
}

/* The entry has the note too, so that the CLI can take it back if a snapshot tells more. */
static void put_entry_note(json_t *result, json_t *entry, const char *text)
{
    json_put_text(entry, "note", text);
    json_put_note_once(result, "%s", text);
}

static bool add_counted(const struct allocator *allocator, struct prediction *sums, json_t *result,
                        json_t *entry, struct error *err)
{
    struct heap_stats stats;
    bool ok = allocator_read_stats(allocator, &stats, err) &&
              (stats.reclaimable_bytes != FIGURE_UNKNOWN ||
               allocator_unsupported(allocator, "predict a trim of", err));
    if (ok) {
        sums->reclaimable_bytes += stats.reclaimable_bytes;
        sums->free_bytes = figure_add(sums->free_bytes, stats.free_bytes);
        char text[160];
        snprintf(text, sizeof text,
                 "%s counts free pages that were never written to as well, so a trim may release "
                 "less",
                 allocator->name);
        json_put_flag(entry, "is_upper_bound", true);
        put_entry_note(result, entry, text);
    }
    allocator_free_stats(&stats);
    return ok;
}

static bool add_prediction(const struct allocator *allocator, struct prediction *sums,
                           json_t *result, struct error *err)
{
    json_t *entry = json_push_object_to(result, "heaps");
    json_put_text(entry, "allocator", allocator->name);
    if (allocator->module != NULL) {
        json_put_text(entry, "module", allocator->module);
    }
    uint64_t before = sums->reclaimable_bytes;
    bool ok = allocator->survey != NULL ? add_surveyed(allocator, sums, result, err)
                                        : add_counted(allocator, sums, result, entry, err);
    if (ok) {
        json_put_figure(entry, "reclaimable_bytes", sums->reclaimable_bytes - before);
    } else {
        put_entry_note(result, entry, err->message);
    }
    return ok;
}

bool results_dry_run(json_t *result, struct error *err)
{
    struct prediction sums = {0};
    if (!add_prediction(allocator_active(), &sums, result, err)) {
        return false;
    }
    for (size_t i = 0; allocator_other(i) != NULL; i++) {
        struct error failure;
        if (add_prediction(allocator_other(i), &sums, result, &failure)) {
            results_add_other_allocator(result, allocator_other(i));
        }
    }
    json_put_figure(result, "reclaimable_bytes", sums.reclaimable_bytes);
    json_put_figure(result, "free_bytes", sums.free_bytes);
    return true;
}
