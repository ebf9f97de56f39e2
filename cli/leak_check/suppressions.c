/* The rules are those of TemplateMatch() in compiler-rt's sanitizer_common.cpp and of
 * GetSuppressionForAddr() in its lsan_common.cpp. Where LeakSanitizer would refuse a line or never
 * match it over a detail of typing, we take it as it was meant.
 */
#include "cli/leak_check/suppressions.h"

#include <stdio.h>
#include <string.h>

#include "cli/files/text_file.h"
#include "cli/render/table.h"
#include "common/text.h"

#define MAX_FILE_BYTES (4 * MIB)
#define NO_MODULE "<unknown module>"

/* A # within a word belongs to it, as in "{lambda()#1}". */
static void cut_comment(char *line)
{
    for (char *at = strchr(line, '#'); at != NULL; at = strchr(at + 1, '#')) {
        if (at == line || at[-1] == ' ' || at[-1] == '\t') {
            *at = '\0';
            return;
        }
    }
}

static bool read_line(struct suppressions *suppressions, char *line, struct error *err)
{
    /* A byte order mark may start any line, since files get joined. */
    line += text_starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    cut_comment(line);
    line = text_trim(line);
    if (line[0] == '\0') {
        return true;
    }
    error_set(err, ERROR_USAGE, "expected leak:PATTERN, not '%.100s'", line);
    if (line[0] == '{') {
        return error_hint(err, "this looks like valgrind's format; for its fun:NAME, write "
                               "leak:^NAME$");
    }
    const char *kind = text_trim(strsep(&line, ":"));
    if (line == NULL || !text_same_name(kind, "leak")) {
        return false;
    }
    const char *pattern = text_trim(line);
    if (pattern[0] == '\0') {
        error_set(err, ERROR_USAGE, "the pattern is empty");
        return error_hint(err, "to suppress every leak, write leak:*");
    }
    return ARRAY_PUSH(&suppressions->rules, (struct suppression){.pattern = pattern}) ||
           error_no_memory(err);
}

bool suppressions_read(struct suppressions *suppressions, const json_t *values, struct error *err)
{
    const char *path = json_string_value(json_object_get(values, "suppressions"));
    *suppressions = (struct suppressions){.is_given = path != NULL};
    if (path == NULL) {
        return true;
    }
    if (!text_file_read(text_file_open(path), path, MAX_FILE_BYTES, "suppressions",
                        &suppressions->text, err)) {
        return false;
    }
    char *line = suppressions->text.data;
    for (size_t number = 1; *line != '\0'; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (text_starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        struct error cause;
        if (!read_line(suppressions, line, &cause)) {
            error_set(err, cause.code, "%s, line %zu: %s", path, number, cause.message);
            return error_hint(err, "%s", cause.hint);
        }
        line = next;
    }
    return true;
}

void suppressions_free(struct suppressions *suppressions)
{
    buffer_free(&suppressions->text);
    ARRAY_FREE(&suppressions->rules);
}

/* Each piece between stars takes its first occurrence, and none is tried again. So "b$" does not
 * match "bab", as it does not for LeakSanitizer. */
bool suppressions_pattern_matches(const char *pattern, const char *text)
{
    if (text[0] == '\0') {
        return false;
    }
    bool is_anchored = pattern[0] == '^';
    bool follows_star = false;
    for (pattern += is_anchored; *pattern != '\0' && *pattern != '$'; is_anchored = false) {
        size_t length = strcspn(pattern, "*$");
        follows_star = length == 0;
        while (strncmp(text, pattern, length) != 0) {
            if (is_anchored || *text++ == '\0') {
                return false;
            }
        }
        text += length;
        pattern += follows_star ? 1 : length;
    }
    return *pattern == '\0' || *text == '\0' || follows_star;
}

static struct suppression *match_text(const struct suppressions *suppressions, const char *text)
{
    for (size_t i = 0; i < suppressions->rules.count; i++) {
        if (suppressions_pattern_matches(suppressions->rules.items[i].pattern, text)) {
            return &suppressions->rules.items[i];
        }
    }
    return NULL;
}

struct suppression *suppressions_match(const struct suppressions *suppressions, const json_t *site)
{
    const json_t *frames = json_object_get(site, "frames");
    if (json_array_size(frames) == 0) {
        return match_text(suppressions, NO_MODULE);
    }
    size_t i = 0;
    const json_t *frame = NULL;
    json_array_foreach (frames, i, frame) {
        const char *module = json_get_text(frame, "module");
        const char *function = json_get_text(frame, "function");
        if (strstr(text_base_name(module), "libhpcmd") != NULL) {
            continue;
        }
        const char *names[] = {module[0] == '\0' && function[0] == '\0' ? NO_MODULE : module,
                               function, json_get_text(frame, "file")};
        for (size_t name = 0; name < COUNT_OF(names); name++) {
            struct suppression *rule = match_text(suppressions, names[name]);
            if (rule != NULL) {
                return rule;
            }
        }
    }
    return NULL;
}

void suppressions_put(const struct suppressions *suppressions, json_t *result)
{
    if (!suppressions->is_given) {
        return;
    }
    json_put_figure(result, "suppressed_blocks", suppressions->blocks);
    json_put_figure(result, "suppressed_bytes", suppressions->bytes);
    json_t *used = json_put_array(result, "suppressions");
    for (size_t i = 0; i < suppressions->rules.count; i++) {
        const struct suppression *rule = &suppressions->rules.items[i];
        if (rule->blocks > 0) {
            json_t *entry = json_push_object(used);
            json_put_text(entry, "pattern", rule->pattern);
            json_put_figure(entry, "blocks", rule->blocks);
            json_put_figure(entry, "bytes", rule->bytes);
        }
    }
}

void suppressions_render(const json_t *result, struct buffer *out)
{
    const json_t *used = json_object_get(result, "suppressions");
    if (json_array_size(used) == 0) {
        return;
    }
    buffer_printf(out, "Suppressed: %s in %s block%s, with what these hold:\n",
                  label_bytes(result, "suppressed_bytes").text,
                  label_count(result, "suppressed_blocks").text,
                  json_get_figure(result, "suppressed_blocks") == 1 ? "" : "s");
    struct table table = {.alignment = "rrl", .indent = "  "};
    table_row(&table, "Bytes\tBlocks\tPattern");
    size_t i = 0;
    const json_t *entry = NULL;
    json_array_foreach (used, i, entry) {
        table_row(&table, "%s\t%s\t%s", label_bytes(entry, "bytes").text,
                  label_count(entry, "blocks").text, json_get_text(entry, "pattern"));
    }
    table_flush(&table, out);
}
