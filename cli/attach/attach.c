#include "cli/attach/attach.h"

#include <stdlib.h>

#include "common/units.h"

enum {
    IDLE_MS = 60 * 1000
};

uint32_t attach_idle_ms(void)
{
    const char *text = getenv("HPCMD_IDLE");
    uint64_t ms = 0;
    if (text == NULL || !units_parse_time(text, &ms) || ms == 0 || ms > UINT32_MAX) {
        return IDLE_MS;
    }
    return (uint32_t)ms;
}
