/* Folded stacks: "main;parse;grow 4096", one line a stack, outermost frame first. */
#include "cli/profile/formats.h"
#include "cli/symbols/stack.h"

/* A name is printable already, so it has no line break. */
static void append_frame(const json_t *frame, struct buffer *line)
{
    buffer_printf(line, "%s", line->size > 0 ? ";" : "");
    size_t start = line->size;
    frames_append_label(frame, line);
    for (size_t i = start; i < line->size; i++) {
        if (line->data[i] == ';') {
            line->data[i] = ':';
        }
    }
}

static void append_stack(const json_t *site, struct buffer *line)
{
    buffer_printf(line, "%s", profile_is_mmap(site) ? "[mmap]" : "");
    if (stack_missing_root(site) != NULL) {
        buffer_printf(line, "%s%s", line->size > 0 ? ";" : "", stack_missing_root(site));
    }
    const json_t *frames = json_object_get(site, "frames");
    for (size_t i = json_array_size(frames); i > 0; i--) {
        append_frame(json_array_get(frames, i - 1), line);
    }
}

/* Sites that differ only in their native frames' lines become one. */
static bool add_site(json_t *sums, const json_t *site, int64_t amount)
{
    struct buffer line = {0};
    append_stack(site, &line);
    uint64_t sum = (uint64_t)json_integer_value(json_object_get(sums, buffer_text(&line)));
    sum += (uint64_t)amount;
    bool ok = !line.failed && json_object_set_new_nocheck(sums, buffer_text(&line),
                                                          json_integer((json_int_t)sum)) == 0;
    buffer_free(&line);
    return ok;
}

bool folded_write(const json_t *result, enum measure ranking, struct sink sink, struct error *err)
{
    json_t *sums = json_object();
    bool ok = sums != NULL;
    size_t i = 0;
    json_t *site = NULL;
    json_array_foreach (json_object_get(result, "sites"), i, site) {
        int64_t amount = profile_amount(site, ranking);
        ok = ok && (amount == 0 || add_site(sums, site, amount));
    }
    struct buffer text = {0};
    const char *stack = NULL;
    json_t *sum = NULL;
    json_object_foreach (sums, stack, sum) {
        if (json_integer_value(sum) != 0) {
            buffer_printf(&text, "%s %lld\n", stack, json_integer_value(sum));
        }
    }
    ok = ok && !text.failed ? sink.write(sink.context, buffer_text(&text), text.size, err)
                            : error_no_memory(err);
    buffer_free(&text);
    json_decref(sums);
    return ok;
}
