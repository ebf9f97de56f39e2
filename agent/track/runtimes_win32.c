#include "agent/track/runtimes.h"

void runtimes_note_unmapping(struct range pages)
{
    (void)pages;
}

void runtimes_put_notes(json_t *result)
{
    (void)result;
}
