#include "cli/render/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "common/text.h"

/* A wider cell shifts its own row only. */
enum {
    MAX_COLUMNS = 12,
    MAX_WIDTH = 60,
    LINE_WIDTH = 79
};

void table_row(struct table *table, const char *format, ...)
{
    char *row = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&row, format, arguments);
    va_end(arguments);
    table->rows.failed = table->rows.failed || length < 0;
    if (length >= 0) {
        buffer_printf(&table->rows, "%s\n", row);
        free(row);
    }
}

void table_bytes(struct table *table, const char *label, const json_t *object, const char *key)
{
    if (json_get_figure(object, key) != FIGURE_UNKNOWN) {
        table_row(table, "%s\t%s", label, label_bytes(object, key).text);
    }
}

static size_t width_of(const char *cell, size_t size)
{
    size_t width = 0;
    for (size_t i = 0; i < size; i++) {
        width += (cell[i] & 0xc0) != 0x80 ? 1 : 0;
    }
    return width;
}

static void append_row(const struct table *table, char *row, const size_t *widths,
                       struct buffer *out)
{
    buffer_printf(out, "%s", table->indent != NULL ? table->indent : "");
    size_t owed = 0; /* spaces, which are left out at the end of a line */
    for (size_t column = 0; row != NULL && column < MAX_COLUMNS; column++) {
        const char *cell = strsep(&row, "\t");
        size_t padding = widths[column] - min_u64(width_of(cell, strlen(cell)), widths[column]);
        bool right = column < strlen(table->alignment) && table->alignment[column] == 'r';
        owed += right ? padding : 0;
        if (cell[0] != '\0') {
            buffer_printf(out, "%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += 2 + (right ? 0 : padding);
    }
    buffer_append(out, "\n", 1);
}

void table_flush(struct table *table, struct buffer *out)
{
    size_t widths[MAX_COLUMNS] = {0};
    size_t column = 0;
    for (const char *cell = buffer_text(&table->rows); *cell != '\0'; cell++) {
        size_t size = strcspn(cell, "\t\n");
        if (column < MAX_COLUMNS) {
            widths[column] = max_u64(widths[column], min_u64(width_of(cell, size), MAX_WIDTH));
        }
        cell += size;
        column = *cell == '\t' ? column + 1 : 0;
    }
    char *cursor = table->rows.data;
    for (char *row = text_next_line(&cursor); row != NULL; row = text_next_line(&cursor)) {
        append_row(table, row, widths, out);
    }
    out->failed = out->failed || table->rows.failed;
    buffer_free(&table->rows);
}

void table_wrap(struct buffer *out, int indent, const char *text)
{
    while (*text != '\0') {
        size_t length = strlen(text);
        const char *space = length > (size_t)(LINE_WIDTH - indent)
                                ? memrchr(text, ' ', (size_t)(LINE_WIDTH - indent) + 1)
                                : NULL;
        if (length > (size_t)(LINE_WIDTH - indent)) {
            length = space != NULL ? (size_t)(space - text) : strcspn(text, " ");
        }
        buffer_printf(out, "%*s%.*s\n", indent, "", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

void table_append_rest(size_t hidden, struct buffer *out)
{
    if (hidden > 0) {
        buffer_printf(out, "%s more %s not shown; see --top\n", units_count(hidden).text,
                      hidden == 1 ? "is" : "are");
    }
}

void table_baseline_heading(const json_t *result, struct buffer *out)
{
    if (json_object_get(result, "baseline_age_ms") != NULL) {
        buffer_printf(out, "Compared with the baseline of %s ago\n",
                      label_time(result, "baseline_age_ms").text);
    }
    if (json_get_flag(result, "baseline_taken")) {
        buffer_printf(out, "Baseline taken; compare with it by --diff\n");
    }
}

static const struct label absent = {"-"};

struct label label_bytes(const json_t *object, const char *key)
{
    uint64_t value = json_get_figure(object, key);
    return value != FIGURE_UNKNOWN ? units_bytes(value) : absent;
}

struct label label_count(const json_t *object, const char *key)
{
    uint64_t value = json_get_figure(object, key);
    return value != FIGURE_UNKNOWN ? units_count(value) : absent;
}

struct label label_blocks(const json_t *object, const char *key)
{
    struct label label = label_count(object, key);
    size_t length = strlen(label.text);
    snprintf(label.text + length, sizeof label.text - length, " block%s",
             json_get_or_zero(object, key) == 1 ? "" : "s");
    return label;
}

struct label label_time(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? units_time(json_number_value(value)) : absent;
}

static struct label label_change(const json_t *value, struct label (*format)(uint64_t))
{
    json_int_t change = json_integer_value(value);
    const char *sign = change < 0 ? "-" : "+";
    struct label label;
    snprintf(label.text, sizeof label.text, "%s%.30s", change != 0 ? sign : "",
             format(change < 0 ? -(uint64_t)change : (uint64_t)change).text);
    return json_is_integer(value) ? label : absent;
}

struct label label_bytes_change(const json_t *object, const char *key)
{
    return label_change(json_object_get(object, key), units_bytes);
}

struct label label_count_change(const json_t *object, const char *key)
{
    return label_change(json_object_get(object, key), units_count);
}

struct label label_figure(const json_t *object, const char *key)
{
    return strstr(key, "_bytes") != NULL ? label_bytes(object, key) : label_count(object, key);
}

struct label label_figure_change(const json_t *object, const char *key)
{
    return strstr(key, "_bytes") != NULL ? label_bytes_change(object, key)
                                         : label_count_change(object, key);
}

struct label label_share(uint64_t part, uint64_t whole)
{
    struct label label = absent;
    if (part != FIGURE_UNKNOWN && whole != FIGURE_UNKNOWN && whole > 0) {
        snprintf(label.text, sizeof label.text, "%.1f%%", 100.0 * (double)part / (double)whole);
    }
    return label;
}
