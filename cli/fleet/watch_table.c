#include "cli/fleet/watch_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/render/table.h"
#include "cli/render/trend.h"
#include "common/array.h"

enum {
    MIN_TREND_COLUMNS = 8,
    TREND_RANK = 4,
    LAST_RANK = 9
};

static struct label label_clock(const json_t *line, const char *key)
{
    return trend_time(json_get_figure(line, key), false);
}

static struct label label_pid(const json_t *line, const char *key)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%d", (int)json_get_figure(line, key));
    return label;
}

/* The label is in ASCII, since only a terminal knows how wide other characters are. */
static struct label label_name(const json_t *line, const char *key)
{
    struct label label = {{0}};
    size_t length = 0;
    for (const char *at = json_get_text(line, key); *at != '\0' && length < 15; at++) {
        if ((*at & 0xc0) != 0x80) {
            label.text[length++] = (char)((*at & 0x80) != 0 ? '?' : *at);
        }
    }
    return length > 0 ? label : (struct label){"-"};
}

static const struct column {
    const char *title;
    const char *key;
    struct label (*label)(const json_t *line, const char *key);
    int width; /* negative: flush left */
    int rank;  /* the highest is the first to go */
    bool for_several;
    bool from_agent;
} columns[] = {
    {"Time", "time_ms", label_clock, -8, 2, false, false},
    {"PID", "pid", label_pid, 7, 0, true, false},
    {"Program", "program", label_name, -15, 6, true, false},
    {"RSS", "rss_bytes", label_bytes, 10, 0, false, false},
    {"Change", "rss_change_bytes", label_bytes_change, 11, 1, false, false},
    {"Heap used", "heap_in_use_bytes", label_bytes, 10, 3, false, true},
    {"Change", "heap_in_use_change_bytes", label_bytes_change, 11, 5, false, true},
    {"Heap free", "heap_free_bytes", label_bytes, 10, 7, false, true},
    {"Swap", "swap_bytes", label_bytes, 10, 9, false, true},
    {"Threads", "threads", label_count, 7, 8, false, true},
};

static bool is_shown(const struct watch_table *table, const struct column *column, int rank)
{
    return column->rank <= rank && (table->has_several || !column->for_several);
}

/* The width includes a space after each column. */
static size_t width_at(const struct watch_table *table, int rank)
{
    size_t width = 0;
    for (const struct column *column = columns; column < columns + COUNT_OF(columns); column++) {
        if (is_shown(table, column, rank)) {
            width += (size_t)abs(column->width) + 1;
        }
    }
    return width;
}

/* Returns the highest rank that fits. */
static int fit(const struct watch_table *table, size_t *trend_length)
{
    size_t room = table->width != 0 ? table->width : SIZE_MAX;
    int rank = LAST_RANK;
    while (rank > 0 &&
           width_at(table, rank) + (rank >= TREND_RANK ? MIN_TREND_COLUMNS + 1 : 0) > room) {
        rank--;
    }
    *trend_length =
        rank >= TREND_RANK ? min_u64(room - width_at(table, rank) - 1, WATCH_TREND_LENGTH) : 0;
    return rank;
}

static void end_line(struct buffer *out)
{
    while (out->size > 0 && out->data[out->size - 1] == ' ') {
        out->size--;
    }
    buffer_append(out, "\n", 1);
}

void watch_table_append_heading(const struct watch_table *table, struct buffer *out)
{
    size_t trend_length = 0;
    int rank = fit(table, &trend_length);
    for (const struct column *column = columns; column < columns + COUNT_OF(columns); column++) {
        if (is_shown(table, column, rank)) {
            buffer_printf(out, "%*s ", column->width, column->title);
        }
    }
    if (trend_length > 0) {
        buffer_printf(out, "%s", trend_length > MIN_TREND_COLUMNS ? " RSS trend" : " Trend");
    }
    end_line(out);
}

void watch_table_append_line(const struct watch_table *table, const json_t *line,
                             const uint64_t *trend, size_t trend_count, const char *remark,
                             struct buffer *out)
{
    size_t trend_length = 0;
    int rank = fit(table, &trend_length);
    for (const struct column *column = columns; column < columns + COUNT_OF(columns); column++) {
        if (is_shown(table, column, rank) && (remark == NULL || !column->from_agent)) {
            buffer_printf(out, "%*s ", column->width, column->label(line, column->key).text);
        }
    }
    buffer_printf(out, " %s", remark != NULL ? remark : "");
    size_t shown = remark == NULL ? min_u64(trend_count, trend_length) : 0;
    trend_append_sparkline(trend + trend_count - shown, shown, table->in_unicode, out);
    end_line(out);
}
