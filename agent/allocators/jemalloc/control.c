#include "agent/allocators/jemalloc/control.h"

#include <stdarg.h>
#include <stdio.h>

#include "agent/runtime/guest.h"

int control_call(const struct copy *copy, const char *name, void *old, size_t *old_size, void *new,
                 size_t new_size)
{
    typedef int control_fn(const char *, void *, size_t *, void *, size_t);
    return ((control_fn *)copy->functions[JEMALLOC_CONTROL])(name, old, old_size, new, new_size);
}

uint64_t control_get(const struct copy *copy, size_t size, const char *format, ...)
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
    if (control_call(copy, name, &value, &size, NULL, 0) != 0) {
        return FIGURE_UNKNOWN;
    }
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

/* A thread's first call gets it a cache and an arena, maybe a new one. Ours gives both up, so that
 * the arena goes to the host's next thread. A thread of the application keeps its own. */
void control_enter(const struct copy *copy)
{
    if (guest_is(GUEST_ERRANDS)) {
        control_call(copy, "thread.tcache.enabled", NULL, NULL, &(bool){false}, sizeof(bool));
        control_call(copy, "thread.arena", NULL, NULL, &(unsigned){0}, sizeof(unsigned));
    }
}

bool control_refresh(const struct copy *copy, struct error *err)
{
    control_enter(copy);
    return control_call(copy, "epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t)) == 0 ||
           error_set(err, ERROR_FAILED, "jemalloc cannot refresh its statistics");
}
