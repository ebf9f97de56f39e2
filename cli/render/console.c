#include "cli/render/console.h"

#include <stdarg.h>
#include <string.h>

#include "cli/files/streams.h"
#include "cli/memory/guard.h"
#include "common/text.h"

enum {
    BAR_WIDTH = 40
};

static bool bar_is_shown;

static bool flush(FILE *stream, struct error *err)
{
    return (fflush(stream) == 0 && !ferror(stream)) ||
           error_errno(err, ERROR_IO, "cannot write the result");
}

bool console_text(FILE *stream, struct buffer *text, struct error *err)
{
    if (!memory_check_json(err)) {
        buffer_free(text);
        return false;
    }
    struct buffer printable = {0};
    for (const char *line = buffer_text(text); *line != '\0';) {
        size_t size = strcspn(line, "\n");
        text_append_printable(&printable, line, size);
        buffer_append(&printable, "\n", 1);
        line += size + (line[size] == '\n' ? 1 : 0);
    }
    bool whole = !text->failed && !printable.failed;
    streams_put(buffer_text(&printable), stream);
    buffer_free(&printable);
    buffer_free(text);
    return flush(stream, err) && (whole || error_no_memory(err));
}

bool console_json(FILE *stream, const json_t *value, struct error *err)
{
    if (!memory_check_json(err)) {
        return false;
    }
    bool whole =
        json_dumpf(value, stream, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)) == 0;
    fputc('\n', stream);
    return flush(stream, err) && (whole || error_no_memory(err));
}

void console_notice(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    console_progress_end();
    struct buffer line = {0};
    buffer_printf(&line, "hpcmd: ");
    text_append_printable(&line, message, strlen(message));
    buffer_printf(&line, "\n");
    streams_put(buffer_text(&line), stderr);
    buffer_free(&line);
}

void console_put_error(json_t *object, const struct error *err)
{
    json_t *error = json_put_object(object, "error");
    json_put_text(error, "code", error_code_name(err->code));
    json_put_text(error, "message", err->message);
    if (err->hint[0] != '\0') {
        json_put_text(error, "hint", err->hint);
    }
}

void console_error(FILE *json_stream, pid_t pid, const struct error *err)
{
    /* A value that was lost belongs to the result that has failed. */
    struct error ignored;
    memory_check_json(&ignored);
    json_t *object = json_object();
    console_put_error(object, err);
    json_put_figure(object, "pid", pid != 0 ? (uint64_t)pid : FIGURE_UNKNOWN);
    if (json_stream == NULL || !console_json(json_stream, object, &ignored)) {
        console_notice("%s", err->message);
        if (err->hint[0] != '\0') {
            console_notice("%s", err->hint);
        }
    }
    json_decref(object);
}

void console_append_notes(const json_t *result, struct buffer *out)
{
    const json_t *notes = json_object_get(result, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        if (json_is_string(json_array_get(notes, i))) {
            buffer_printf(out, "Note: %s\n", json_string_value(json_array_get(notes, i)));
        }
    }
}

void console_progress(uint64_t percent)
{
    if (streams_is_terminal(stderr)) {
        char bar[BAR_WIDTH + 1] = {0};
        memset(bar, '#', percent * BAR_WIDTH / 100);
        fprintf(stderr, "\r[%-*s] %3d%%", BAR_WIDTH, bar, (int)percent);
        bar_is_shown = true;
    }
}

void console_progress_end(void)
{
    if (bar_is_shown) {
        fprintf(stderr, "\r%*s\r", BAR_WIDTH + 7, "");
    }
    bar_is_shown = false;
}
