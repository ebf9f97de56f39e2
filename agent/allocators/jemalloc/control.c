#include "agent/allocators/jemalloc/control.h"

#include <stdarg.h>
#include <stdio.h>

#include "agent/runtime/guest.h"

uint64_t control_get(const struct jemalloc *copy, size_t size, const char *format, ...)
{
    char name[NAME_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {.wide = 0};
    if (copy->control(name, &value, &size, NULL, 0) != 0) {
        return FIGURE_UNKNOWN;
    }
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

/* A thread's first call gets it a cache and an arena, maybe a new one. Ours gives both up, so that
 * the arena goes to the host's next thread. A thread of the application keeps its own. */
void control_enter(const struct jemalloc *copy)
{
    if (guest_is(GUEST_SERVER)) {
        copy->control("thread.tcache.enabled", NULL, NULL, &(bool){false}, sizeof(bool));
        copy->control("thread.arena", NULL, NULL, &(unsigned){0}, sizeof(unsigned));
    }
}

bool control_refresh(const struct jemalloc *copy, struct error *err)
{
    control_enter(copy);
    return copy->control("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0 ||
           error_set(err, ERROR_FAILED, "jemalloc cannot refresh its statistics");
}
