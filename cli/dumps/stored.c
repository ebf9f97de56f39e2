#include "cli/dumps/stored.h"

#include <inttypes.h>

#include "cli/dumps/capture.h"
#include "cli/dumps/figures.h"
#include "cli/profile/formats.h"
#include "cli/profile/text.h"
#include "cli/render/resident.h"
#include "cli/render/trend.h"
#include "cli/timeline/timeline.h"
#include "protocol/evidence.h"
#include "protocol/hprof/writer.h"
#include "protocol/modules.h"

#define MAX_FILE_BYTES (64 * MIB)

static bool is_kind(const json_t *stored, const char *kind)
{
    return strcmp(json_get_text(stored, "kind"), kind) == 0;
}

static size_t read_piece(void *piece, size_t capacity, void *context)
{
    struct input *input = context;
    size_t size = input_peek(input, min_u64(capacity, INPUT_TAKE_BYTES));
    if (input_position(input) + size > MAX_FILE_BYTES) {
        input_damaged(input, "no such file is over 64 MiB");
        return (size_t)-1;
    }
    memcpy(piece, input_take(input, size), size);
    return size;
}

static bool check_format(const json_t *stored, const char *path, struct error *err)
{
    uint64_t format = json_get_figure(stored, "format");
    if (format != FIGURE_UNKNOWN && format > EVIDENCE_FORMAT) {
        error_set(err, ERROR_BAD_FILE, "%.300s has a newer format than this hpcmd reads", path);
        return error_hint(err, "use the hpcmd that came with the agent, or a newer one");
    }
    return (format == EVIDENCE_FORMAT &&
            (is_kind(stored, "summary") || is_kind(stored, "timeline") ||
             is_kind(stored, "stats") || is_kind(stored, "profile"))) ||
           error_set(err, ERROR_BAD_FILE, "%.300s is not a file that the option dump_at wrote",
                     path);
}

static json_t *load(const char *path, struct error *err)
{
    struct input input;
    input_open(&input, path);
    json_error_t cause = {0};
    json_t *stored = input.failed ? NULL : json_load_callback(read_piece, &input, 0, &cause);
    if (stored == NULL) {
        input_damaged(&input, "it is not whole JSON");
    }
    *err = input.failure;
    if (input.failed || !check_format(stored, path, err)) {
        json_decref(stored);
        stored = NULL;
    }
    input_close(&input);
    /* The views take this member for a file that has just been written. */
    json_object_del(stored, "file");
    return stored;
}

/* Resolves the profile's frames. It takes over the caller's reference to `stored`. */
static json_t *name_profile(json_t *stored, const char *path, const json_t *values,
                            struct output *output, struct error *err)
{
    struct heap_module module;
    for (size_t i = 0; modules_get(stored, i, &module); i++) {
        dump_check_module(&module, stored);
    }
    json_t *profile = profile_finish(stored, &(struct process){0}, values, output, err);
    if (profile == NULL && err->code == ERROR_PROTOCOL) {
        error_set(err, ERROR_BAD_FILE, "%.300s is damaged: it is no well-formed profile", path);
    }
    return profile;
}

json_t *stored_read(const char *path, const json_t *values, struct error *err)
{
    json_t *stored = load(path, err);
    if (is_kind(stored, "timeline")) {
        timeline_put_growth(stored);
    }
    return is_kind(stored, "profile") ? name_profile(stored, path, values, NULL, err) : stored;
}

static void render_summary(const json_t *summary, struct buffer *out)
{
    buffer_printf(
        out, "Evidence of %s, process %" PRId64 ", at %s\n", json_get_text(summary, "process"),
        (int64_t)json_integer_value(json_object_get(summary, "pid")),
        trend_time((uint64_t)json_integer_value(json_object_get(summary, "time_ms")), true).text);
    if (json_object_get(summary, "dump_at_percent") != NULL) {
        buffer_printf(
            out, "Its cgroup had reached %s, past %s%% of the limit of %s; RSS was %s\n",
            label_bytes(summary, "level_bytes").text, label_count(summary, "dump_at_percent").text,
            label_bytes(summary, "limit_bytes").text, label_bytes(summary, "rss_bytes").text);
    } else {
        buffer_printf(out, "RSS and swap had reached %s, past %s\n",
                      label_bytes(summary, "level_bytes").text,
                      label_bytes(summary, "dump_at_bytes").text);
    }
}

void stored_render(const json_t *stored, const json_t *values, struct buffer *out)
{
    if (is_kind(stored, "summary")) {
        render_summary(stored, out);
    } else if (is_kind(stored, "timeline")) {
        timeline_print(stored, out);
    } else if (is_kind(stored, "profile")) {
        profile_render(stored, values, out);
    } else {
        resident_render_stats(stored, out);
    }
}

static bool refuse_conversion(const char *path, struct error *err)
{
    error_set(err, ERROR_USAGE, "%.300s cannot be converted", path);
    return error_hint(err,
                      "--output takes a set's " EVIDENCE_TIMELINE ", " EVIDENCE_PROFILE
                      " or " EVIDENCE_HEAP "; a dump's owners go into .html, .pb.gz or .folded");
}

static bool convert_json(const char *path, struct output *output, json_t *result, struct error *err)
{
    json_t *stored = load(path, err);
    bool ok = false;
    if (is_kind(stored, "profile")) {
        stored = name_profile(stored, path, NULL, output, err);
        ok = stored != NULL;
    } else if (is_kind(stored, "timeline")) {
        timeline_put_growth(stored);
        ok = timeline_write(stored, output->path, output_sink(output), err);
    } else if (stored != NULL) {
        refuse_conversion(path, err);
    }
    json_object_set(result, "notes", json_object_get(stored, "notes"));
    json_decref(stored);
    return ok;
}

static bool convert_capture(const char *path, struct output *output, json_t *result,
                            struct error *err)
{
    struct input input;
    input_open(&input, path);
    struct hprof_writer *writer = hprof_writer_new(output_sink(output));
    bool is_capture = !input.failed && dump_is_capture(&input);
    if (writer == NULL) {
        input_no_memory(&input);
    } else if (is_capture) {
        dump_read_capture(&input, hprof_writer_consumer(writer), result);
        figures_take_from_notes(result);
    }
    *err = input.failure;
    bool ok = !input.failed && (is_capture || refuse_conversion(path, err));
    hprof_writer_free(writer);
    input_close(&input);
    return ok;
}

bool stored_convert(const char *path, struct output *output, json_t *result, struct error *err)
{
    return (output_has_ending(path, ".json") ? convert_json : convert_capture)(path, output, result,
                                                                               err);
}
