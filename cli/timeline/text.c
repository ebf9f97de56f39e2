#include <math.h>
#include <stdio.h>
#include <time.h>

#include "cli/render/table.h"
#include "cli/render/trend.h"
#include "cli/terminal/screen.h"
#include "cli/timeline/series.h"
#include "cli/timeline/timeline.h"
#include "common/array.h"

enum {
    SAMPLE_ROWS = 12,
    EVENT_ROWS = 10,
    TREND_LENGTH = 16
};

static uint64_t time_at(const json_t *clean, size_t index)
{
    return series_at(clean, "time_ms", index);
}

static uint64_t span_ms(const json_t *clean)
{
    return time_at(clean, series_length(clean) - 1) - time_at(clean, 0);
}

/* The last sample up to the moment that lies `part` of `parts` along. */
static size_t index_along(const json_t *clean, size_t part, size_t parts)
{
    uint64_t time_ms = time_at(clean, 0) + span_ms(clean) * part / parts;
    size_t index = 0;
    while (index + 1 < series_length(clean) && time_at(clean, index + 1) <= time_ms) {
        index++;
    }
    return index;
}

/* The latest reading among the samples from `first` to `index`. */
static uint64_t last_known(const json_t *clean, const char *key, size_t first, size_t index)
{
    while (index > first && series_at(clean, key, index) == FIGURE_UNKNOWN) {
        index--;
    }
    return series_at(clean, key, index);
}

static struct label label_of(const struct series *series, uint64_t value)
{
    if (value == FIGURE_UNKNOWN) {
        return (struct label){"-"};
    }
    return series->is_bytes ? units_bytes(value) : units_count(value);
}

static struct label label_signed(const struct series *series, double change, int decimals)
{
    struct label label = {"-"};
    if (fabs(change) > 1e18) {
        return label;
    }
    bool is_nil = fabs(change) < (series->is_bytes ? 0.5 : 0.05);
    const char *direction = change > 0 ? "+" : "-";
    const char *sign = is_nil ? "" : direction;
    if (series->is_bytes) {
        snprintf(label.text, sizeof label.text, "%s%.30s", sign,
                 units_bytes((uint64_t)(fabs(change) + 0.5)).text);
    } else {
        snprintf(label.text, sizeof label.text, "%s%.*f", sign, decimals, fabs(change));
    }
    return label;
}

/* The first and the last sample from `since_ms` on that have the figure. False without two. */
static bool find_ends(const json_t *clean, const char *key, uint64_t since_ms, size_t ends[2])
{
    size_t count = 0;
    for (size_t i = 0; i < series_length(clean); i++) {
        if (series_at(clean, key, i) != FIGURE_UNKNOWN && time_at(clean, i) >= since_ms) {
            ends[count++ == 0 ? 0 : 1] = i;
        }
    }
    return count > 1;
}

static struct label label_growth(const json_t *clean, const struct series *series,
                                 uint64_t since_ms)
{
    size_t ends[2] = {0};
    double growth = 0;
    if (!find_ends(clean, series->key, since_ms, ends) ||
        time_at(clean, ends[1]) - time_at(clean, ends[0]) < MIN_RATE_SPAN_MS ||
        !series_growth(clean, series->key, since_ms, &growth)) {
        return (struct label){"-"};
    }
    return label_signed(series, growth, 1);
}

static struct label label_change(const json_t *clean, const struct series *series)
{
    size_t ends[2] = {0};
    if (!find_ends(clean, series->key, 0, ends)) {
        return (struct label){"-"};
    }
    double first = (double)series_at(clean, series->key, ends[0]);
    return label_signed(series, (double)series_at(clean, series->key, ends[1]) - first, 0);
}

static bool allows_rate(const json_t *clean)
{
    return span_ms(clean) >= MIN_RATE_SPAN_MS;
}

/* The reader's zone need not be that of the server's logs. */
static struct label label_zone(uint64_t unix_ms)
{
    struct label label = {""};
    time_t seconds = (time_t)(unix_ms / 1000);
    const struct tm *local = localtime(&seconds);
    if (local == NULL || strftime(label.text, sizeof label.text, " %Z", local) == 0) {
        return (struct label){""};
    }
    return label;
}

static void add_summary(struct table *table, const json_t *clean, const struct series *series)
{
    size_t last = series_length(clean) - 1;
    uint64_t first = FIGURE_UNKNOWN;
    uint64_t highest = 0;
    for (size_t i = 0; i <= last; i++) {
        uint64_t value = series_at(clean, series->key, i);
        uint64_t peak =
            series->peak_key != NULL ? series_at(clean, series->peak_key, i) : FIGURE_UNKNOWN;
        first = first != FIGURE_UNKNOWN ? first : value;
        highest = value != FIGURE_UNKNOWN ? max_u64(highest, value) : highest;
        highest = peak != FIGURE_UNKNOWN ? max_u64(highest, peak) : highest;
    }
    if (first == FIGURE_UNKNOWN) {
        return;
    }
    uint64_t trend[TREND_LENGTH];
    for (size_t i = 0; i < TREND_LENGTH; i++) {
        size_t first_index = i > 0 ? index_along(clean, i - 1, TREND_LENGTH - 1) + 1 : 0;
        trend[i] =
            last_known(clean, series->key, first_index, index_along(clean, i, TREND_LENGTH - 1));
    }
    struct buffer sparkline = {0};
    trend_append_sparkline(trend, last > 0 ? TREND_LENGTH : 0, screen_shows_unicode(), &sparkline);
    struct label growth =
        allows_rate(clean) ? label_growth(clean, series, 0) : label_change(clean, series);
    table_row(table, "%s\t%s\t%s\t%s\t%s\t%s", series->title, label_of(series, first).text,
              label_of(series, last_known(clean, series->key, 0, last)).text,
              label_of(series, highest).text, growth.text, buffer_text(&sparkline));
    buffer_free(&sparkline);
}

static void print_summary(const json_t *clean, struct buffer *out)
{
    size_t count = series_length(clean);
    buffer_printf(out, "%s sample%s over %s, up to %s%s\n\n", units_count(count).text,
                  count == 1 ? "" : "s", units_time((double)span_ms(clean)).text,
                  trend_time(time_at(clean, count - 1), true).text,
                  label_zone(time_at(clean, count - 1)).text);
    struct table table = {.alignment = "lrrrrl"};
    table_row(&table, "\tFirst\tLast\tHighest\t%s\t%s",
              allows_rate(clean) ? "Growth per hour" : "Change", count > 1 ? "Trend" : "");
    for (const struct series *series = series_table; series->key != NULL; series++) {
        add_summary(&table, clean, series);
    }
    if (json_object_get(clean, "limit_bytes") != NULL) {
        table_row(&table, "Limit\t\t%s", label_bytes(clean, "limit_bytes").text);
    }
    table_flush(&table, out);
    size_t readings = 0;
    for (size_t i = 0; i < count; i++) {
        readings += series_at(clean, "heap_in_use_bytes", i) != FIGURE_UNKNOWN ? 1 : 0;
    }
    if (readings > 0 && readings < count / 2) {
        buffer_printf(out,
                      "Only %s samples have the heap's figures, so its highest may be missed\n",
                      units_count(readings).text);
    }
    if ((double)span_ms(clean) > 2 * MS_PER_HOUR) {
        uint64_t since_ms = time_at(clean, count - 1) - (uint64_t)MS_PER_HOUR;
        buffer_printf(out, "Growth in the last hour: RSS %s, heap in use %s\n",
                      label_growth(clean, &series_table[0], since_ms).text,
                      label_growth(clean, &series_table[1], since_ms).text);
    }
}

static void print_samples(const json_t *clean, struct buffer *out)
{
    struct table table = {.alignment = "lrrrrr"};
    struct buffer row = {0};
    for (const struct series *series = series_table; series->key != NULL; series++) {
        buffer_printf(&row, "\t%s", series->title);
    }
    table_row(&table, "Time%s", buffer_text(&row));
    size_t shown = SIZE_MAX;
    for (size_t i = 0; i < min_u64(series_length(clean), SAMPLE_ROWS); i++) {
        size_t index =
            series_length(clean) > SAMPLE_ROWS ? index_along(clean, i, SAMPLE_ROWS - 1) : i;
        buffer_free(&row);
        for (const struct series *series = series_table; series->key != NULL; series++) {
            buffer_printf(&row, "\t%s",
                          label_of(series, series_at(clean, series->key, index)).text);
        }
        if (index != shown) {
            table_row(&table, "%s%s", trend_time(time_at(clean, index), true).text,
                      buffer_text(&row));
        }
        shown = index;
    }
    buffer_free(&row);
    buffer_printf(out, "\n");
    table_flush(&table, out);
}

static void print_events(const json_t *clean, struct buffer *out)
{
    const json_t *events = json_object_get(clean, "events");
    size_t count = json_array_size(events);
    size_t first = count - min_u64(count, EVENT_ROWS);
    struct table table = {.alignment = "lllrrrl"};
    table_row(&table, "Time\tEvent\tSource\tTook\tRSS before\tRSS after");
    for (size_t i = first; i < count; i++) {
        const json_t *event = json_array_get(events, i);
        const json_t *arguments = json_object_get(event, "args");
        uint64_t time_ms = (uint64_t)json_number_value(json_object_get(event, "time_ms"));
        table_row(&table, "%s\t%s\t%s\t%s\t%s\t%s\t%s", trend_time(time_ms, true).text,
                  json_get_text(event, "name"), json_get_text(event, "source"),
                  label_time(event, "duration_ms").text,
                  label_bytes(arguments, "rss_before_bytes").text,
                  label_bytes(arguments, "rss_after_bytes").text, json_get_text(event, "error"));
    }
    buffer_printf(out, "\n");
    if (first > 0) {
        buffer_printf(out, "The last %d of %s events; a .html or .json FILE has them all\n",
                      EVENT_ROWS, units_count(count).text);
    }
    table_flush(&table, out);
}

void timeline_print(const json_t *timeline, struct buffer *out)
{
    json_t *clean = series_clean(timeline);
    out->failed = out->failed || clean == NULL;
    if (series_length(clean) == 0) {
        buffer_printf(out, "No samples\n");
    } else {
        print_summary(clean, out);
    }
    if (series_length(clean) > 1) {
        print_samples(clean, out);
    }
    if (json_array_size(json_object_get(clean, "events")) > 0) {
        print_events(clean, out);
    }
    if (clean != NULL && json_get_figure(clean, "left_out") > 0) {
        const json_t *notes = json_object_get(clean, "notes");
        buffer_printf(out, "Note: %s\n",
                      json_string_value(json_array_get(notes, json_array_size(notes) - 1)));
    }
    json_decref(clean);
}
