#include "tests/support/runtime_frames.h"

#include "common/text.h"
#include "tests/support/profiling.h"

char *runtime_trace(const json_t *holder, const char *prefix)
{
    char *trace = "";
    size_t i = 0;
    const json_t *frame = NULL;
    json_array_foreach (json_object_get(holder, "frames"), i, frame) {
        const char *function = json_get_text(frame, "function");
        /* Java's own traces hide the classes that it makes for lambdas. */
        if (json_object_get(frame, "language") != NULL && text_starts_with(function, prefix) &&
            strstr(function, "$$Lambda") == NULL) {
            trace = text("%s%s %s:%d;", trace, function, json_get_text(frame, "file"),
                         (int)json_integer_value(json_object_get(frame, "line")));
        }
    }
    return trace;
}

char *runtime_names(const json_t *holder)
{
    char *names = "";
    size_t i = 0;
    const json_t *frame = NULL;
    json_array_foreach (json_object_get(holder, "frames"), i, frame) {
        const char *function = json_get_text(frame, "function");
        names =
            text("%s%s;", names,
                 function[0] != '\0' ? function : text_base_name(json_get_text(frame, "module")));
    }
    return names;
}

json_t *runtime_step(struct host *host, const char *step)
{
    json_t *truths = parse(host_ask(host, step));
    ck_assert_msg(json_array_size(truths) > 0, "%s told nothing", step);
    return truths;
}

int64_t runtime_number(const json_t *truths, size_t index)
{
    return json_integer_value(json_array_get(json_array_get(truths, index), 0));
}

const char *runtime_truth(const json_t *truths, size_t index)
{
    const char *truth = json_string_value(json_array_get(json_array_get(truths, index), 1));
    ck_assert(truth != NULL && truth[0] != '\0');
    return truth;
}

json_t *runtime_dump(pid_t pid)
{
    return ask(pid, "profile_dump --top 10000");
}

void runtime_assert_sites(const json_t *dump, const json_t *truths, const char *prefix)
{
    for (size_t i = 0; i < json_array_size(truths); i++) {
        const json_t *site = profiling_site(dump, "malloc", runtime_number(truths, i));
        ck_assert_str_eq(runtime_trace(site, prefix), runtime_truth(truths, i));
        ck_assert_msg(json_get_flag(site, "complete"), "%d is cut: %.3000s",
                      (int)runtime_number(truths, i), runtime_names(site));
    }
}
