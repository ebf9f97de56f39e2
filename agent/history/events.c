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
static struct slot *_Atomic slots;
static _Atomic uint64_t added[EVENT_SOURCES];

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

static struct slot *make_rings(void)
{
    struct slot *made = memory_alloc(ALL_SLOTS * sizeof *made);
    struct slot *earlier = NULL;
    if (!atomic_compare_exchange_strong(&slots, &earlier, made)) {
        memory_free(made);
    }
    return slots;
}

bool events_add(const struct event *event)
{
    uint64_t ticket = added[event->source]++;
    struct slot *rings = slots != NULL ? slots : make_rings();
    if (rings == NULL) {
        return false;
    }
    uint64_t length = event->source == SOURCE_APPLICATION ? APPLICATION_SLOTS : AGENT_SLOTS;
    struct slot *slot = &rings[(uint64_t)event->source * AGENT_SLOTS + ticket % length];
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
    struct slot *rings = slots;
    uint64_t visited = 0;
    for (size_t i = 0; rings != NULL && i < ALL_SLOTS; i++) {
        uint64_t stamp = rings[i].stamp;
        struct event copy = rings[i].event;
        atomic_thread_fence(memory_order_acquire);
        if (stamp != 0 && stamp % 2 == 0 && stamp == rings[i].stamp) {
            visit(context, &copy);
            visited++;
        }
    }
    return added[SOURCE_COMMAND] + added[SOURCE_AUTOMATIC] + added[SOURCE_APPLICATION] - visited;
}

uint64_t events_count(void)
{
    return min_u64(added[SOURCE_COMMAND], AGENT_SLOTS) +
           min_u64(added[SOURCE_AUTOMATIC], AGENT_SLOTS) +
           min_u64(added[SOURCE_APPLICATION], APPLICATION_SLOTS);
}

void events_forget_all(void)
{
    memory_free(atomic_exchange(&slots, NULL));
    for (size_t i = 0; i < EVENT_SOURCES; i++) {
        added[i] = 0;
    }
}
