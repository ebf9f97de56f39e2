#include "agent/history/events.h"

#include <stdatomic.h>
#include <string.h>

#include "common/array.h"
#include "common/units.h"

enum {
    AGENT_SLOTS = 96,
    APPLICATION_SLOTS = 184,
    ALL_SLOTS = 2 * AGENT_SLOTS + APPLICATION_SLOTS
};

/* No lock: a collector that stops the world may stop a thread in the middle of an event. */
struct slot {
    _Atomic uint64_t stamp; /* odd while it is written; it grows with each event */
    struct event event;
};

_Static_assert(ALL_SLOTS * sizeof(struct slot) <= EVENTS_BYTES, "the rings outgrow their promise");

/* Not static data: a snapshot scans that, and a value might pass for a pointer. */
static struct slot *_Atomic rings[EVENT_SOURCES];
static _Atomic uint64_t added[EVENT_SOURCES];
static const uint64_t lengths[EVENT_SOURCES] = {AGENT_SLOTS, AGENT_SLOTS, APPLICATION_SLOTS};

/* `out` is zeroed. */
static void copy_name(char *out, const char *name)
{
    memcpy(out, name, strnlen(name, EVENT_NAME_BYTES - 1));
}

void event_begin(struct event *event, const char *name, enum event_source source, uint64_t start_ns)
{
    *event = (struct event){.source = source, .start_ns = (int64_t)start_ns, .end_ns = start_ns};
    copy_name(event->name, name);
}

void event_end_phase(struct event *event, const char *name, uint64_t end_ns)
{
    event->end_ns = max_u64(event->end_ns, end_ns);
    if (event->phase_count < EVENT_PHASES) {
        event->phases[event->phase_count].name = name;
        event->phases[event->phase_count++].end_ns = event->end_ns;
    }
}

void event_put(struct event *event, const char *name, double number)
{
    if (event->value_count < EVENT_VALUES) {
        copy_name(event->values[event->value_count].name, name);
        event->values[event->value_count++].number = number;
    }
}

void event_put_figure(struct event *event, const char *name, uint64_t figure)
{
    if (figure != FIGURE_UNKNOWN) {
        event_put(event, name, (double)figure);
    }
}

static struct slot *make_ring(enum event_source source)
{
    struct slot *made = memory_alloc(lengths[source] * sizeof *made);
    struct slot *earlier = NULL;
    if (!atomic_compare_exchange_strong(&rings[source], &earlier, made)) {
        memory_free(made);
    }
    return rings[source];
}

bool events_add(const struct event *event)
{
    enum event_source source = event->source;
    uint64_t ticket = added[source]++;
    struct slot *ring = rings[source] != NULL ? rings[source] : make_ring(source);
    if (ring == NULL) {
        return false;
    }
    struct slot *slot = &ring[ticket % lengths[source]];
    uint64_t stamp = slot->stamp;
    /* Otherwise the ring has gone round meanwhile, and the event counts as dropped. */
    if (stamp % 2 == 0 && stamp <= 2 * ticket &&
        atomic_compare_exchange_strong(&slot->stamp, &stamp, 2 * ticket + 1)) {
        atomic_thread_fence(memory_order_release);
        slot->event = *event;
        slot->stamp = 2 * ticket + 2;
    }
    return true;
}

uint64_t events_each(void (*visit)(void *context, const struct event *event), void *context)
{
    uint64_t unseen = 0;
    for (size_t source = 0; source < EVENT_SOURCES; source++) {
        struct slot *ring = rings[source];
        uint64_t visited = 0;
        for (size_t i = 0; ring != NULL && i < min_u64(added[source], lengths[source]); i++) {
            uint64_t stamp = ring[i].stamp;
            struct event copy = ring[i].event;
            atomic_thread_fence(memory_order_acquire);
            if (stamp != 0 && stamp % 2 == 0 && stamp == ring[i].stamp) {
                visit(context, &copy);
                visited++;
            }
        }
        unseen += added[source] - visited;
    }
    return unseen;
}

uint64_t events_count(void)
{
    uint64_t count = 0;
    for (size_t source = 0; source < EVENT_SOURCES; source++) {
        count += min_u64(added[source], lengths[source]);
    }
    return count;
}

void events_forget_all(void)
{
    for (size_t source = 0; source < EVENT_SOURCES; source++) {
        memory_free(atomic_exchange(&rings[source], NULL));
        added[source] = 0;
    }
}
