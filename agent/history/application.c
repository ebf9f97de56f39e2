#include "agent/history/application.h"

#include <math.h>
#include <string.h>

#include "agent/history/events.h"
#include "common/os/system.h"

#define YEAR_MS (366 * 86400e3)

static bool check_name(const char *name, struct error *err)
{
    return (name != NULL && name[0] != '\0' &&
            strnlen(name, EVENT_NAME_BYTES) < EVENT_NAME_BYTES) ||
           error_set(err, ERROR_USAGE,
                     "the names of an event and its values are 1 to %d bytes long",
                     EVENT_NAME_BYTES - 1);
}

bool application_add_event(const char *name, double duration_ms, const struct hpcmd_value *values,
                           size_t count, struct error *err)
{
    if (!check_name(name, err)) {
        return false;
    }
    if (!__builtin_isfinite(duration_ms) || duration_ms < 0 || duration_ms > YEAR_MS) {
        return error_set(err, ERROR_USAGE, "an event lasts from 0 ms to a year");
    }
    if (count > EVENT_VALUES || (count > 0 && values == NULL)) {
        return error_set(err, ERROR_USAGE, "an event has an array of at most %d values",
                         EVENT_VALUES);
    }
    struct event event;
    event_begin(&event, name, SOURCE_APPLICATION, clock_now_ns());
    event.start_ns -= (int64_t)(duration_ms * 1e6);
    for (size_t i = 0; i < count; i++) {
        if (!check_name(values[i].name, err)) {
            return false;
        }
        if (!__builtin_isfinite(values[i].value)) {
            return error_set(err, ERROR_USAGE, "value %zu of the event is not a finite number", i);
        }
        event_put(&event, values[i].name, values[i].value);
    }
    return events_add(&event) || error_no_memory(err);
}
