#include <stdio.h>
#include <string.h>

#include "cli/files/output.h"
#include "cli/timeline/series.h"
#include "cli/timeline/timeline.h"

bool timeline_check_name(const char *name, struct error *err)
{
    if (output_has_ending(name, ".json") || output_has_ending(name, ".json.gz") ||
        output_has_ending(name, ".html") || strcmp(name, "-") == 0) {
        return true;
    }
    error_set(err, ERROR_USAGE, "the ending of %.300s names no format of a timeline", name);
    return error_hint(err, "use .json for a trace that Perfetto opens, or .html for a chart");
}

bool timeline_write(const json_t *timeline, const char *name, struct sink sink, struct error *err)
{
    if (!timeline_check_name(name, err)) {
        return false;
    }
    json_t *clean = series_clean(timeline);
    if (clean == NULL) {
        return error_no_memory(err);
    }
    bool ok = (output_has_ending(name, ".html") ? chart_write : trace_write)(clean, sink, err);
    json_decref(clean);
    return ok;
}

void timeline_put_growth(json_t *timeline)
{
    json_t *clean = series_clean(timeline);
    json_t *growth = json_put_object(timeline, "growth");
    for (const struct series *series = series_table; series->key != NULL; series++) {
        double per_hour = 0;
        char key[48];
        snprintf(key, sizeof key, "%s_per_hour", series->key);
        if (series_growth(clean, series->key, 0, &per_hour)) {
            json_put_real(growth, key, per_hour);
        }
    }
    json_decref(clean);
}
