/* On Windows, only calls through import tables are recorded. */
#include "agent/track/linked_heaps.h"

enum heap_record linked_heaps_begin(void)
{
    return RECORD_IMPORTS;
}

bool linked_heaps_end(struct error *err)
{
    (void)err;
    return true;
}

void linked_heaps_poll(void)
{
}

void linked_heaps_describe(json_t *result)
{
    (void)result;
}

void linked_heaps_note_growth(json_t *result)
{
    (void)result;
}

bool linked_heaps_records_blocks_of(uint64_t code)
{
    (void)code;
    return false;
}

void linked_heaps_after_fork(void)
{
}
