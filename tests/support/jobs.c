#include "tests/support/jobs.h"

int64_t jobs_counter(pid_t pid, const char *key)
{
    return figure(json_object_get(ask(pid, "set"), "counters"), key);
}

const json_t *jobs_event(const json_t *timeline, const char *name)
{
    const json_t *events = json_object_get(timeline, "events");
    for (size_t i = json_array_size(events); i-- > 0;) {
        if (strcmp(json_get_text(json_array_get(events, i), "name"), name) == 0) {
            return json_array_get(events, i);
        }
    }
    ck_abort_msg("there is no event '%s'", name);
    return NULL;
}

const json_t *jobs_column(const json_t *timeline, const char *key)
{
    const json_t *column = json_object_get(json_object_get(timeline, "samples"), key);
    ck_assert_msg(json_is_array(column), "there is no column '%s'", key);
    return column;
}
