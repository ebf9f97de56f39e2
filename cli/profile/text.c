#include "cli/profile/text.h"

#include <stdio.h>
#include <string.h>

#include "cli/profile/profile.h"
#include "cli/render/census.h"
#include "cli/render/table.h"
#include "cli/symbols/stack.h"
#include "common/text.h"

enum {
    SHOWN_FRAMES = 4,
    MAX_NAME_BYTES = 100
};

void profile_append_interval(const json_t *result, struct buffer *out)
{
    if (json_get_figure(result, "interval_bytes") == 0) {
        buffer_printf(out, "every allocation");
    } else {
        buffer_printf(out, "a sample every %s on average",
                      label_bytes(result, "interval_bytes").text);
    }
}

/* Four cells, under AMOUNTS_HEADING. */
static void append_amounts(const json_t *object, const char *prefix, bool changes,
                           struct buffer *row)
{
    static const char *const names[] = {"live_bytes", "live_blocks", "allocated_bytes",
                                        "allocated_blocks"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char key[64];
        snprintf(key, sizeof key, "%s%s%s", prefix, names[i], changes ? "_delta" : "");
        struct label label = text_ends_with(names[i], "bytes")
                                 ? (changes ? label_bytes_change : label_bytes)(object, key)
                                 : (changes ? label_count_change : label_count)(object, key);
        buffer_printf(row, "%s%s", i > 0 ? "\t" : "", label.text);
    }
}

#define AMOUNTS_HEADING "LIVE\tBLOCKS\tALLOCATED\tBLOCKS"

static void add_total(struct table *table, const char *label, const json_t *result,
                      const char *prefix)
{
    for (int changes = 0; changes <= profile_is_diff(result); changes++) {
        struct buffer row = {0};
        append_amounts(result, prefix, changes, &row);
        table_row(table, "%s\t%s", changes ? "  change" : label, buffer_text(&row));
        buffer_free(&row);
    }
}

static void render_totals(const json_t *result, struct buffer *out)
{
    buffer_printf(out, "Profiled for %s: ", label_time(result, "profiled_ms").text);
    profile_append_interval(result, out);
    buffer_printf(out, ", %s dropped\n", label_count(result, "dropped_samples").text);
    table_baseline_heading(result, out);
    buffer_printf(out, "\n");
    struct table table = {.alignment = "lrrrr"};
    table_row(&table, "\t" AMOUNTS_HEADING);
    add_total(&table, "malloc", result, "");
    add_total(&table, "mmap", result, "mmap_");
    table_flush(&table, out);
}

/* A template's name can fill a screen, and the place that follows it matters more. */
static void append_frame(const json_t *frame, struct buffer *row)
{
    const char *function = json_get_text(frame, "function");
    json_t *shown = json_copy((json_t *)frame);
    if (strlen(function) > MAX_NAME_BYTES) {
        int size = MAX_NAME_BYTES;
        while ((function[size] & 0xc0) == 0x80) {
            size--;
        }
        json_object_set_new(shown, "function", json_sprintf("%.*s...", size, function));
    }
    frames_append(shown, row);
    json_decref(shown);
}

static void add_site(struct table *table, const json_t *site)
{
    const json_t *frames[SHOWN_FRAMES];
    size_t count = stack_telling_frames(site, frames, SHOWN_FRAMES);
    size_t shown = 0;
    struct buffer row = {0};
    append_amounts(site, "", profile_is_diff(site), &row);
    buffer_printf(&row, "\t%s\t%s", label_time(site, "mean_age_ms").text,
                  profile_is_mmap(site) ? "[mmap] " : "");
    for (size_t i = 0; i < count && shown < SHOWN_FRAMES; i++) {
        /* What calls main() is the same in every program. */
        bool is_main = strcmp(json_get_text(frames[i], "function"), "main") == 0;
        shown = is_main ? SHOWN_FRAMES : shown + 1;
        append_frame(frames[i], &row);
        table_row(table, "%s", buffer_text(&row));
        buffer_free(&row);
        buffer_printf(&row, "\t\t\t\t\t  ");
    }
    if (shown < SHOWN_FRAMES && stack_missing_root(site) != NULL) {
        table_row(table, "%s%s", buffer_text(&row), stack_missing_root(site));
    }
    buffer_free(&row);
}

static void render_sites(const json_t *result, const json_t *values, struct buffer *out)
{
    const json_t *sites = json_object_get(result, "sites");
    struct table table = {.alignment = "rrrrrl"};
    size_t shown = 0;
    for (size_t i = 0; i < json_array_size(sites) && shown < census_rows(values); i++) {
        const json_t *site = json_array_get(sites, i);
        if (profile_amount(site, MEASURE_LIVE_BYTES) == 0 &&
            profile_amount(site, MEASURE_ALLOCATED_BYTES) == 0) {
            continue;
        }
        if (shown++ == 0) {
            table_row(&table, AMOUNTS_HEADING "\tMEAN AGE\tSITE AND ITS CALLERS");
        }
        add_site(&table, site);
    }
    buffer_printf(out, "\n");
    table_flush(&table, out);
    uint64_t count = json_get_figure(result, "site_count");
    if (count == 0) {
        buffer_printf(out, "No allocation was sampled.\n");
    } else if (shown == 0) {
        buffer_printf(out, "No site has changed.\n");
    } else if (shown == census_rows(values) && count > shown) {
        table_append_rest(count - shown, out);
    }
}

void profile_render(const json_t *result, const json_t *values, struct buffer *out)
{
    render_totals(result, out);
    const char *file = json_get_text(result, "file");
    if (file[0] == '\0') {
        render_sites(result, values, out);
    } else {
        buffer_printf(out, "\nWrote %s site%s to %s (%s)\n", label_count(result, "site_count").text,
                      json_get_figure(result, "site_count") == 1 ? "" : "s",
                      strcmp(file, "-") == 0 ? "standard output" : file,
                      label_bytes(result, "file_bytes").text);
    }
}
