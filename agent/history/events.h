/* The timeline's events. Each source has a ring of its own, so that a flood from one does not push
 * out the others'. Any thread may call in, and none waits for another once its ring exists.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

enum event_source {
    SOURCE_COMMAND,
    SOURCE_AUTOMATIC,
    SOURCE_APPLICATION,
    EVENT_SOURCES
};

enum {
    EVENT_NAME_BYTES = 32, /* with the NUL */
    EVENT_PHASES = 6,
    EVENT_VALUES = 12,
    EVENTS_BYTES = 250 * 1024, /* what the rings take at most */
};

struct event {
    char name[EVENT_NAME_BYTES];
    enum event_source source;
    const char *error; /* a code's name, or NULL */
    int64_t start_ns;  /* on clock_now_ns(); the application may name a time before its zero */
    uint64_t end_ns;
    uint32_t phase_count;
    uint32_t value_count;
    /* Each begins where the last one ended. */
    struct {
        const char *name;
        uint64_t end_ns;
    } phases[EVENT_PHASES];
    struct {
        char name[EVENT_NAME_BYTES];
        double number;
    } values[EVENT_VALUES];
};

/* These drop what does not fit. */
void event_begin(struct event *event, const char *name, enum event_source source,
                 uint64_t start_ns);
/* `name` must be a literal. The event ends with its last phase. */
void event_end_phase(struct event *event, const char *name, uint64_t end_ns);
void event_put(struct event *event, const char *name, double number);
/* Leaves FIGURE_UNKNOWN out. */
void event_put_figure(struct event *event, const char *name, uint64_t figure);

/* False when out of memory. */
bool events_add(const struct event *event);
/* Visits copies, in no order. Returns how many more there have been. */
uint64_t events_each(void (*visit)(void *context, const struct event *event), void *context);
/* How many the rings hold, at most. */
uint64_t events_count(void);
/* In a forked child. */
void events_forget_all(void);
