#include "cli/analyze/analyze.h"

#include <string.h>
#include <unistd.h>

#include "cli/analyze/dump/reader.h"
#include "cli/analyze/growth.h"
#include "cli/analyze/holders.h"
#include "cli/analyze/parts.h"
#include "cli/analyze/path.h"
#include "cli/analyze/report.h"
#include "cli/analyze/treemap.h"
#include "cli/files/output.h"
#include "cli/render/census.h"
#include "cli/render/console.h"
#include "cli/render/page.h"
#include "protocol/census.h"

enum {
    /* Three lists share the screen. */
    USUAL_ROWS = 10
};

static const unsigned char body[] = {
#include "cli/analyze/heap.html.inc"
};
static const unsigned char style[] = {
#include "cli/analyze/heap.css.inc"
};
static const unsigned char script[] = {
#include "cli/analyze/heap.js.inc"
};

struct analysis {
    const char *file;
    const char *base; /* or NULL */
    json_t *values;
    bool wants_page;
    json_t *result;
    json_t *page_data;
};

static bool put_census(const struct graph *graph, json_t *result, struct error *err)
{
    struct census census = {0};
    for (uint32_t block = 0; block < graph_blocks(graph); block++) {
        const struct shape *shape = graph_shape(graph, block);
        census_add(&census, &(struct heap_block){.address = graph->addresses.items[block],
                                                 .size = shape->size,
                                                 .type = shape->type,
                                                 .reach = graph->reach.items[block]});
    }
    struct census_names names = {graph->types.items, false};
    bool ok = census_put_leaks(&census, names, result, err);
    /* Both lists use this key for what they leave out. */
    json_put_figure(result, "omitted_leaked_bytes", json_get_figure(result, "omitted_bytes"));
    json_object_del(result, "omitted_bytes");
    ok = ok && census_put_types(&census, names, result, err);
    census_free(&census);
    return ok;
}

/* `page_data` is NULL unless it is to get the tree. */
static bool examine(const struct analysis *analysis, const char *file, json_t *result,
                    json_t *page_data, struct error *err)
{
    struct graph *graph = graph_new();
    if (graph == NULL || result == NULL) {
        graph_free(graph);
        return error_no_memory(err);
    }
    uint64_t address = json_get_figure(analysis->values, "path");
    if (address != FIGURE_UNKNOWN) {
        graph_keep_offsets(graph);
    }
    json_put_text(result, "file", file);
    bool ok = dump_read(file, graph, result, err);
    if (address != FIGURE_UNKNOWN) {
        ok = ok && path_put(graph, address, result, err);
    } else {
        ok = ok && put_census(graph, result, err) && holders_put(graph, SIZE_MAX, result, err) &&
             (page_data == NULL || treemap_put(graph, page_data, err));
    }
    graph_free(graph);
    return ok;
}

static bool compare_with_base(const struct analysis *analysis, struct error *err)
{
    json_t *result = analysis->result;
    json_t *base = json_object();
    bool ok = examine(analysis, analysis->base, base, NULL, err) &&
              census_put_growth(result, base, err) && growth_put_holders(result, base, err);
    json_put_text(result, "base", analysis->base);
    json_object_set_new(result, "leaked_bytes_delta",
                        json_integer(json_integer_value(json_object_get(result, "leaked_bytes")) -
                                     json_integer_value(json_object_get(base, "leaked_bytes"))));
    size_t i = 0;
    const json_t *note = NULL;
    json_array_foreach (json_object_get(base, "notes"), i, note) {
        json_put_note(result, "in the base, %s", json_string_value(note));
    }
    json_decref(base);
    return ok;
}

static bool write_page(const struct analysis *analysis, struct output *output, struct error *err)
{
    struct page page = {.body = body, .style = style, .script = script};
    return (json_object_update(analysis->page_data, analysis->result) == 0 ||
            error_no_memory(err)) &&
           page_write(&page, analysis->page_data, output_sink(output), err) &&
           output_commit(output, err);
}

static void render(const struct analysis *analysis, struct buffer *out)
{
    const json_t *result = analysis->result;
    size_t rows = json_object_get(analysis->values, "top") != NULL ? census_rows(analysis->values)
                                                                   : USUAL_ROWS;
    if (json_object_get(result, "path") != NULL) {
        report_path(result, out);
        return;
    }
    census_render_types(result, rows, out);
    buffer_printf(out, "\n");
    (analysis->base != NULL ? report_growth : report_holders)(result, rows, out);
    buffer_printf(out, "\n");
    census_render_leaks(result, rows, out);
    if (analysis->wants_page) {
        buffer_printf(out, "\nWrote %s\n", json_get_text(result, "html"));
    }
}

static bool print(const struct analysis *analysis, FILE *stream, bool as_json, struct error *err)
{
    if (as_json) {
        const char *lists[] = {"types", "groups", "holders", "holder_growth"};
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

static bool perform(const struct analysis *analysis, struct output *output, bool as_json,
                    struct error *err)
{
    if (!examine(analysis, analysis->file, analysis->result,
                 analysis->wants_page ? analysis->page_data : NULL, err) ||
        (analysis->base != NULL && !compare_with_base(analysis, err))) {
        return false;
    }
    if (!analysis->wants_page) {
        return print(analysis, stdout, as_json, err);
    }
    if (!write_page(analysis, output, err)) {
        return false;
    }
    json_put_text(analysis->result, "html", output->path);
    return print(analysis, strcmp(output->path, "-") == 0 ? stderr : stdout, as_json, err);
}

static bool read_arguments(struct analysis *analysis, char *const *words, size_t count,
                           struct error *err)
{
    const struct command_spec *spec = program_commands;
    while (strcmp(spec->name, "analyze") != 0) {
        spec++;
    }
    const char *files[2] = {0};
    if (!arguments_parse(words, count, spec->options, spec->name, analysis->values, files,
                         COUNT_OF(files), err)) {
        return false;
    }
    analysis->file = files[0];
    analysis->base = files[1];
    analysis->wants_page = json_object_get(analysis->values, "html") != NULL;
    if (analysis->file == NULL) {
        error_set(err, ERROR_USAGE, "analyze needs a FILE to read");
        return error_hint(err, "for example: %s", spec->example);
    }
    return json_object_get(analysis->values, "path") == NULL ||
           (analysis->base == NULL && !analysis->wants_page) ||
           error_set(err, ERROR_USAGE, "--path goes with neither BASE nor --html");
}

bool analyze_run(char *const *words, size_t count, const json_t *common, struct error *err)
{
    struct analysis analysis = {
        .values = json_object(), .result = json_object(), .page_data = json_object()};
    bool as_json = json_get_flag(common, "json");
    bool ok = read_arguments(&analysis, words, count, err);
    if (ok && analysis.wants_page) {
        /* It is opened first, so that a wrong name costs no time. */
        struct output output;
        ok = output_open(&output, json_get_text(analysis.values, "html"), getpid(),
                         json_get_flag(common, "overwrite"), err);
        if (ok) {
            ok = perform(&analysis, &output, as_json, err);
            output_close(&output);
        }
    } else if (ok) {
        ok = perform(&analysis, NULL, as_json, err);
    }
    json_decref(analysis.values);
    json_decref(analysis.result);
    json_decref(analysis.page_data);
    return ok;
}
