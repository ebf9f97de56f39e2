#include "agent/history/profile_event.h"

#include <string.h>

#include "agent/history/history.h"

static struct event profile;
static uint64_t generation;

static void copy_values(struct event *to, const struct event *from, const char *part_of_name)
{
    for (size_t i = 0; i < from->value_count; i++) {
        if (strstr(from->values[i].name, part_of_name) != NULL) {
            event_put(to, from->values[i].name, from->values[i].number);
        }
    }
}

void profile_event_begin(const struct event *start, const json_t *result)
{
    (void)result;
    event_begin(&profile, "profile", start->source, (uint64_t)start->start_ns);
    copy_values(&profile, start, "_before_");
    copy_values(&profile, start, "interval_bytes");
    event_end_phase(&profile, "hook", start->end_ns);
    generation = history.generation;
}

void profile_event_end(const struct event *stop, const json_t *result)
{
    (void)result;
    if (profile.phase_count == 1 && generation == history.generation) {
        event_end_phase(&profile, "record", (uint64_t)stop->start_ns);
        event_end_phase(&profile, "unhook", stop->end_ns);
        copy_values(&profile, stop, "_after_");
        events_add(&profile);
    }
}
