#include "cli/analyze.h"

#include <string.h>
#include <unistd.h>

#include "cli/analyze_core.h"
#include "cli/dumps/evidence.h"
#include "cli/dumps/reader.h"
#include "cli/dumps/stored.h"
#include "cli/files/output.h"
#include "cli/files/streams.h"
#include "cli/graph/answer.h"
#include "cli/graph/growth.h"
#include "cli/graph/path.h"
#include "cli/leak_check/gate.h"
#include "cli/owners/cut.h"
#include "cli/owners/files.h"
#include "cli/owners/growth.h"
#include "cli/owners/heap_page.h"
#include "cli/owners/holders.h"
#include "cli/owners/missing.h"
#include "cli/owners/text.h"
#include "cli/owners/under.h"
#include "cli/profile/formats.h"
#include "cli/render/census.h"
#include "cli/render/console.h"
#include "cli/render/table.h"
#include "protocol/census.h"

enum {
    /* Several lists share the screen, so each is short. */
    USUAL_ROWS = 10,
    /* A treemap has no room for more, however far one zooms in. */
    PAGE_OWNERS = 5000
};

struct analysis {
    const char *file;       /* NULL for a set of evidence that has no heap dump */
    const char *base;       /* or NULL */
    const char *output;     /* the name that --html or --output gives, or NULL */
    struct buffer set;      /* the folder, if a set of evidence is to be shown */
    struct buffer heaps[2]; /* the paths behind `file` and `base`, where folders were given */
    uint64_t max_bytes;     /* --max-size, or FIGURE_UNKNOWN */
    bool converts;
    json_t *values;
    bool wants_page;
    bool wants_owners_file;
    struct suppressions *suppressions;
    json_t *result;
};

static bool examine(const struct analysis *analysis, const char *file, json_t *result,
                    struct error *err)
{
    struct graph *graph = answer_new_graph(analysis->values, 0);
    if (graph == NULL || result == NULL) {
        graph_free(graph);
        return error_no_memory(err);
    }
    uint64_t address = json_get_figure(analysis->values, "path");
    bool needs_owners =
        analysis->output != NULL || json_object_get(analysis->values, "under") != NULL;
    json_put_text(result, "file", file);
    bool ok = analyze_core_suits(file)
                  ? analyze_core_read(file, analysis->max_bytes, graph, result, err)
                  : dump_read(file, graph, result, err);
    if (address != FIGURE_UNKNOWN) {
        ok = ok && answer_check_whole(graph, err) && path_put(graph, address, result, err);
    } else {
        ok = ok && answer_put_holders(graph, SIZE_MAX, result, err) &&
             (!needs_owners || answer_check_whole(graph, err)) &&
             gate_suppress(graph, analysis->suppressions, 0, result, err) &&
             answer_put_types_and_leaks(graph, result, err);
    }
    graph_free(graph);
    return ok;
}

static bool both_have(const json_t *result, const json_t *base, const char *key)
{
    return json_object_get(result, key) != NULL && json_object_get(base, key) != NULL;
}

static bool compare_with_base(const struct analysis *analysis, struct error *err)
{
    json_t *result = analysis->result;
    json_t *base = json_object();
    bool ok = examine(analysis, analysis->base, base, err) &&
              census_put_growth(result, base, err) &&
              (!both_have(result, base, "holders") || growth_put_holders(result, base, err)) &&
              (!both_have(result, base, "owners") || growth_compare_owners(result, base, err));
    json_put_text(result, "base", analysis->base);
    if (both_have(result, base, "leaked_bytes")) {
        json_object_set_new(
            result, "leaked_bytes_delta",
            json_integer(json_integer_value(json_object_get(result, "leaked_bytes")) -
                         json_integer_value(json_object_get(base, "leaked_bytes"))));
    }
    size_t i = 0;
    const json_t *note = NULL;
    json_array_foreach (json_object_get(base, "notes"), i, note) {
        json_put_note(result, "in the base, %s", json_string_value(note));
    }
    json_decref(base);
    return ok;
}

/* Leaves in the result the owners that the options ask for, and writes them if there is a file. */
static bool present_owners(const struct analysis *analysis, struct output *output,
                           struct error *err)
{
    json_t *result = analysis->result;
    const json_t *values = analysis->values;
    missing_note_if_notable(result, values, 0);
    if (!under_select(result, values, err) || (json_object_get(result, "holder_growth") != NULL &&
                                               !growth_list_owners(result, values, err))) {
        return false;
    }
    if (output != NULL) {
        bool written = analysis->wants_page
                           ? cut_owners_for_file(result, values, PAGE_OWNERS, err) &&
                                 heap_page_write(result, output_sink(output), err)
                           : owners_write(result, values, analysis->file, output, err);
        if (!written || !output_commit(output, err)) {
            return false;
        }
        json_put_text(result, analysis->wants_page ? "html" : "output", output->path);
        json_put_figure(result, "file_bytes",
                        analysis->wants_page ? FIGURE_UNKNOWN : output->bytes);
    }
    return cut_owners(result, values, CUT_USUAL_OWNERS, err);
}

static void render_heap(const struct analysis *analysis, struct buffer *out)
{
    const json_t *result = analysis->result;
    const json_t *values = analysis->values;
    size_t rows = json_object_get(values, "top") != NULL ? census_rows(values) : USUAL_ROWS;
    bool has_growth = json_object_get(result, "owner_growth") != NULL;
    bool has_holders = analysis->base == NULL && json_object_get(result, "holders") != NULL;
    if (has_growth) {
        owners_render_growth(result, values, out);
        buffer_printf(out, "\n");
    }
    if (json_object_get(result, "under") != NULL) {
        owners_render(result, values, out);
        return;
    }
    if (has_holders) {
        owners_render(result, values, out);
        buffer_printf(out, "\n");
    }
    if (has_growth || has_holders) {
        (has_growth ? holders_render_growth : holders_render)(result, values, out);
        buffer_printf(out, "\n");
    }
    census_render_types(result, rows, out);
    if (json_object_get(result, "groups") != NULL) {
        buffer_printf(out, "\n");
        census_render_leaks(result, rows, out);
        suppressions_render(result, out);
    }
    census_render_unexamined(result, out);
}

static void render(const struct analysis *analysis, struct buffer *out)
{
    const json_t *result = analysis->result;
    if (json_object_get(result, "path") != NULL) {
        holders_render_path(result, out);
        return;
    }
    if (analysis->set.size > 0) {
        evidence_render(result, analysis->values, out);
    }
    if (analysis->wants_owners_file) {
        owners_render_written(result, "output", out);
    } else if (analysis->file != NULL) {
        render_heap(analysis, out);
    }
    if (analysis->wants_page) {
        buffer_printf(out, "\nWrote %s\n", json_get_text(result, "html"));
    }
}

static bool print(const struct analysis *analysis, FILE *stream, bool as_json, struct error *err)
{
    if (as_json) {
        const char *lists[] = {"types", "groups", "holders", "holder_growth", "owner_growth"};
        for (size_t i = 0; i < COUNT_OF(lists); i++) {
            census_keep_top(analysis->result, lists[i], analysis->values);
        }
        return console_json(stream, analysis->result, err);
    }
    struct buffer text = {0};
    render(analysis, &text);
    console_append_notes(analysis->result, &text);
    return console_text(stream, &text, err);
}

static bool show_stored(const struct analysis *analysis, bool as_json, struct error *err)
{
    json_t *stored = stored_read(analysis->file, analysis->values, err);
    struct buffer text = {0};
    if (stored != NULL && !as_json) {
        stored_render(stored, analysis->values, &text);
        console_append_notes(stored, &text);
    }
    bool ok = stored != NULL &&
              (as_json ? console_json(stdout, stored, err) : console_text(stdout, &text, err));
    json_decref(stored);
    return ok;
}

static bool convert(const struct analysis *analysis, struct output *output, bool as_json,
                    struct error *err)
{
    json_t *result = analysis->result;
    if (!stored_convert(analysis->file, output, result, err) || !output_commit(output, err)) {
        return false;
    }
    FILE *stream = streams_beside(output->path);
    json_put_text(result, "file", output->path);
    json_put_figure(result, "file_bytes", output->bytes);
    if (as_json) {
        return console_json(stream, result, err);
    }
    struct buffer text = {0};
    buffer_printf(&text, "Wrote %s (%s)\n", json_get_text(result, "file"),
                  label_bytes(result, "file_bytes").text);
    console_append_notes(result, &text);
    return console_text(stream, &text, err);
}

static bool perform(const struct analysis *analysis, struct output *output, bool as_json,
                    struct error *err)
{
    if (output != NULL && analysis->converts) {
        return convert(analysis, output, as_json, err);
    }
    if (analysis->file != NULL && output_has_ending(analysis->file, ".json")) {
        return show_stored(analysis, as_json, err);
    }
    json_t *result = analysis->result;
    if ((analysis->file != NULL && !examine(analysis, analysis->file, result, err)) ||
        (analysis->set.size > 0 &&
         !evidence_put(analysis->set.data, analysis->values, result, err)) ||
        (analysis->base != NULL && !compare_with_base(analysis, err)) ||
        (json_object_get(result, "holders") != NULL && !present_owners(analysis, output, err))) {
        return false;
    }
    if (gate_is_wanted(analysis->values) && json_object_get(result, "leaked_blocks") == NULL) {
        error_set(err, ERROR_FAILED, "could not check for leaks");
        return error_hint(err, "the check needs a heap dump, and enough memory for its graph");
    }
    return print(analysis, streams_beside(analysis->output), as_json, err);
}

/* A folder stands for its heap dump. Given alone, it stands for all that is in it. */
static bool open_folders(struct analysis *analysis, struct error *err)
{
    bool is_alone = analysis->base == NULL && analysis->output == NULL &&
                    json_object_get(analysis->values, "path") == NULL;
    const char **files[] = {&analysis->file, &analysis->base};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(files) && *files[i] != NULL; i++) {
        if (evidence_find(*files[i], &analysis->set)) {
            bool has_heap =
                evidence_find_heap(buffer_text(&analysis->set), &analysis->heaps[i], err);
            *files[i] = has_heap ? buffer_text(&analysis->heaps[i]) : NULL;
            ok = has_heap || is_alone;
        }
        analysis->set.size = is_alone ? analysis->set.size : 0;
    }
    return ok;
}

static bool choose_output(struct analysis *analysis, struct error *err)
{
    const char *html = json_string_value(json_object_get(analysis->values, "html"));
    const char *other = json_string_value(json_object_get(analysis->values, "output"));
    bool is_stored = output_has_ending(analysis->file, ".json");
    bool asks_path = json_object_get(analysis->values, "path") != NULL;
    analysis->output = other != NULL ? other : html;
    analysis->wants_owners_file = other != NULL && !is_stored && formats_has_ending(other);
    analysis->converts =
        is_stored ? analysis->output != NULL : other != NULL && !analysis->wants_owners_file;
    analysis->wants_page = html != NULL && !analysis->converts;
    if (((is_stored || analysis->converts) && analysis->base != NULL) ||
        ((is_stored || other != NULL) && asks_path)) {
        return error_set(err, ERROR_USAGE,
                         "BASE and --path cannot be used with a .json file, or with this --output");
    }
    if (html != NULL && (other != NULL || (is_stored && !output_has_ending(html, ".html")))) {
        return error_set(err, ERROR_USAGE, "give one --output, whose ending chooses the format");
    }
    return true;
}

static bool check_gate(const struct analysis *analysis, struct error *err)
{
    bool finds_leaks = !analysis->converts && !output_has_ending(analysis->file, ".json") &&
                       json_object_get(analysis->values, "path") == NULL;
    if (!finds_leaks && (gate_is_wanted(analysis->values) ||
                         json_object_get(analysis->values, "suppressions") != NULL)) {
        return error_set(
            err, ERROR_USAGE,
            "the options for leaks cannot be used with --path, a .json file or a conversion");
    }
    return suppressions_read(analysis->suppressions, analysis->values, err);
}

static bool read_arguments(struct analysis *analysis, char *const *words, size_t count,
                           struct error *err)
{
    const struct command_spec *spec = command_find_program("analyze");
    const char *files[2] = {0};
    if (!arguments_parse(words, count, spec->options, spec->name, analysis->values, files,
                         COUNT_OF(files), err)) {
        return false;
    }
    analysis->file = files[0];
    analysis->base = files[1];
    if (analysis->file == NULL) {
        error_set(err, ERROR_USAGE, "analyze needs a FILE to read");
        return error_hint(err, "for example: %s", spec->example);
    }
    return choose_output(analysis, err) && check_gate(analysis, err) &&
           under_check_options(analysis->values, err) &&
           (json_object_get(analysis->values, "path") == NULL ||
            (analysis->base == NULL && !analysis->wants_page) ||
            error_set(err, ERROR_USAGE, "--path cannot be used with BASE or --html")) &&
           open_folders(analysis, err);
}

bool analyze_run(char *const *words, size_t count, const json_t *common, int *status,
                 struct error *err)
{
    struct suppressions suppressions = {0};
    struct analysis analysis = {.max_bytes = json_get_figure(common, "max_size"),
                                .values = json_object(),
                                .suppressions = &suppressions,
                                .result = json_object()};
    bool as_json = json_get_flag(common, "json");
    bool ok = read_arguments(&analysis, words, count, err);
    if (ok && analysis.output != NULL) {
        /* It is opened first, so that a wrong name costs no time. */
        struct output output;
        ok = output_open(&output, analysis.output, getpid(), json_get_flag(common, "overwrite"),
                         err);
        if (ok) {
            output.quota = quota_new(analysis.max_bytes, 0);
            ok = perform(&analysis, &output, as_json, err);
            output_close(&output);
        }
    } else if (ok) {
        ok = perform(&analysis, NULL, as_json, err);
    }
    *status = ok ? gate_status(analysis.values, analysis.result) : 0;
    suppressions_free(&suppressions);
    buffer_free(&analysis.set);
    buffer_free(&analysis.heaps[0]);
    buffer_free(&analysis.heaps[1]);
    json_decref(analysis.values);
    json_decref(analysis.result);
    return ok;
}
