#include "common/os/restore.h"
#include "protocol/results/results.h"

static void report_huge_pages(const struct restoration *finished, json_t *result)
{
    json_put_figure(result, "huge_pages_split_bytes", finished->split_bytes);
    json_put_figure(result, "huge_pages_lost_bytes", finished->lost_bytes);
    if (finished->lost_bytes > 0) {
        json_put_note(result,
                      "%s of the process's transparent huge pages were split during the snapshot "
                      "and could not be put together again; khugepaged may do so in time",
                      units_bytes(finished->lost_bytes).text);
    }
}

static void report_locked_pages(const struct restoration *finished, json_t *result)
{
    json_put_figure(result, "locked_bytes", finished->locked_bytes);
    json_put_figure(result, "locked_unrestored_bytes", finished->protected_bytes);
    if (finished->protected_bytes > 0) {
        json_put_note(result,
                      "%s of the process's locked memory stays write-protected, so the next write "
                      "to each of those pages takes a page fault",
                      units_bytes(finished->protected_bytes).text);
    }
}

void results_put_restoration(json_t *result)
{
    struct restoration outcome = restore_get_outcome();
    if (result != NULL && outcome.split_bytes > 0) {
        report_huge_pages(&outcome, result);
    }
    if (result != NULL && outcome.locked_bytes > 0) {
        report_locked_pages(&outcome, result);
    }
}
