#include "cli/dumps/figures.h"

#include <string.h>

#include "common/array.h"
#include "protocol/coverage.h"

#define FIGURE_NOTE "figure: "

/* The file is not trusted, so it may not set just any member. */
static void take_figure(const char *assignment, json_t *result)
{
    static const char *const keys[] = {"unexamined_bytes", "interval_bytes"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        size_t length = strlen(keys[i]);
        uint64_t value = 0;
        if (text_starts_with(assignment, keys[i]) && assignment[length] == '=' &&
            units_parse_count(assignment + length + 1, &value) && value <= INT64_MAX) {
            json_put_figure(result, keys[i], value);
        }
    }
}

void figures_take_from_notes(json_t *result)
{
    json_t *notes = json_object_get(result, "notes");
    for (size_t i = json_array_size(notes); i-- > 0;) {
        const char *note = json_string_value(json_array_get(notes, i));
        if (note != NULL && text_starts_with(note, FIGURE_NOTE)) {
            take_figure(note + strlen(FIGURE_NOTE), result);
            json_array_remove(notes, i);
        }
    }
    if (json_array_size(notes) == 0) {
        json_object_del(result, "notes");
    }
    /* An agent that did not measure what it left out did not look for other heaps either. */
    if (coverage_is_partial(result)) {
        json_put_text(result, "coverage", "partial");
    } else if (json_object_get(result, "unexamined_bytes") != NULL) {
        json_put_text(result, "coverage", "complete");
    }
}
