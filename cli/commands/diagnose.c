#include <string.h>

#include "cli/commands/view.h"
#include "cli/render/rate.h"
#include "cli/render/resident.h"
#include "cli/verdict/observe.h"
#include "cli/verdict/verdict_page.h"

enum {
    SIZE_COLUMNS = 10,
    INDENT = SIZE_COLUMNS + 2
};

static json_t *run(struct task *task, struct error *err)
{
    struct look look = {0};
    bool ok = json_object_get(task->values, "for") != NULL ? observe_growth(task, &look, err)
                                                           : look_take(task, &look, err);
    ok = ok && (task->output == NULL || verdict_page_write(task, &look, err));
    json_t *result = ok ? json_incref(look.stats) : NULL;
    look_free(&look);
    return result;
}

/* A holder's path and its command are never broken, so that they can be copied. */
static void append_holder(const json_t *finding, struct buffer *out)
{
    const char *summary = json_get_text(finding, "summary");
    const char *about = json_get_text(finding, "about");
    size_t tail = min_u64(strlen(summary), strlen(": ") + strlen(about));
    buffer_printf(out, "%*sholder: %.*s\n", INDENT, "", (int)(strlen(summary) - tail), summary);
    table_wrap(out, INDENT, about);
    buffer_printf(out, "%*s-> %s\n", INDENT, "", json_get_text(finding, "advice"));
}

/* The size stands in the margin of the first line. */
static void append_finding(const json_t *finding, uint64_t span_ms, struct buffer *out)
{
    const char *kind = json_get_text(finding, "kind");
    bool is_growth = strcmp(kind, "growth") == 0;
    struct buffer line = {0};
    struct buffer wrapped = {0};
    if (strcmp(kind, "holder") == 0) {
        append_holder(finding, &wrapped);
    } else if (is_growth) {
        buffer_printf(&line, "%s: %s", kind, json_get_text(finding, "summary"));
        table_wrap(&wrapped, INDENT, buffer_text(&line));
        rate_append(finding, span_ms, INDENT, &wrapped);
        buffer_printf(&wrapped, "%*s-> %s\n", INDENT, "", json_get_text(finding, "advice"));
    } else {
        buffer_printf(&line, "%s: %s", kind, json_get_text(finding, "summary"));
        table_wrap(&wrapped, INDENT, buffer_text(&line));
        line.size = 0;
        buffer_printf(&line, "-> %s", json_get_text(finding, "advice"));
        table_wrap(&wrapped, INDENT, buffer_text(&line));
    }
    struct label size = (is_growth ? label_bytes_change : label_bytes)(finding, "bytes");
    buffer_printf(out, "\n%*s%s", SIZE_COLUMNS,
                  json_get_figure(finding, "bytes") != 0 ? size.text : "",
                  buffer_text(&wrapped) + min_u64(wrapped.size, SIZE_COLUMNS));
    out->failed = out->failed || line.failed || wrapped.failed;
    buffer_free(&line);
    buffer_free(&wrapped);
}

/* A single heap gets no rows here, since the rows above describe it already. */
static void add_heaps(struct table *table, const json_t *result)
{
    const json_t *heaps = json_object_get(result, "heaps");
    for (size_t i = 0; json_array_size(heaps) > 1 && i < json_array_size(heaps); i++) {
        const json_t *heap = json_array_get(heaps, i);
        const json_t *parts = json_object_get(heap, "resident");
        if (i > 0 && json_get_figure(heap, "bytes") != 0) {
            table_row(table, "Allocated from %s\t%s", resident_heap_name(heap).text,
                      label_bytes(heap, "bytes").text);
        }
        if (resident_sum(parts) >= MIB) {
            table_row(table, "Resident for %s\t%s", resident_heap_name(heap).text,
                      units_bytes(resident_sum(parts)).text);
        }
    }
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    (void)values;
    struct table table = {.alignment = "lrr"};
    resident_add_rows(&table, result, false);
    if (json_get_figure(result, "swap_bytes") != 0) {
        table_bytes(&table, "Swap", result, "swap_bytes");
    }
    if (json_object_get(result, "heap_resident") == NULL) {
        table_bytes(&table, "Allocated from malloc", result, "heap_in_use_bytes");
        table_bytes(&table, "Free in malloc", result, "heap_free_bytes");
    }
    add_heaps(&table, result);
    table_bytes(&table, "Memory limit", result, "limit_bytes");
    if (json_object_get(result, "watched_ms") != NULL) {
        table_row(&table, "Change of RSS in %s\t%s", label_time(result, "watched_ms").text,
                  label_bytes_change(result, "rss_bytes_delta").text);
    }
    if (json_object_get(result, "limit_in_ms") != NULL) {
        table_row(&table, "Until the limit, at that rate\t%s",
                  label_time(result, "limit_in_ms").text);
    }
    table_flush(&table, out);
    size_t i = 0;
    json_t *finding = NULL;
    json_array_foreach (json_object_get(result, "findings"), i, finding) {
        append_finding(finding, json_get_figure(result, "watched_ms"), out);
    }
    if (json_array_size(json_object_get(result, "findings")) == 0) {
        buffer_printf(out, "\nNo verdict: nothing stands out in the part that could be examined\n");
    }
    if (json_object_get(result, "file") != NULL) {
        buffer_printf(out, "\nWrote %s\n", json_get_text(result, "file"));
    }
}

const struct view view_diagnose = {
    .run = run, .render = render, .check_file = verdict_page_check_name, .needs = "heap_dump"};
