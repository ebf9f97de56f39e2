/* Profiles the allocators whose calls pass no import table: one that is linked into the program,
 * and each that does not serve malloc(). It records their blocks if they have hooks, or else the
 * pages that they take, and says which. One thread at a time.
 */
#pragma once

#include "common/error.h"
#include "protocol/json.h"

enum heap_record {
    RECORD_IMPORTS, /* the calls that reach it through import tables */
    RECORD_BLOCKS,
    RECORD_PAGES,
    RECORD_NOTHING,
};

/* After allocator_refresh() and sampler_open(), and before the imports are redirected. Tells what
 * is recorded of the allocator that serves malloc(). */
enum heap_record linked_heaps_begin(void);
bool linked_heaps_end(struct error *err);
/* Takes up those that were loaded since, if that is cheap enough. */
void linked_heaps_poll(void);
/* After allocator_refresh(). Takes up the new ones, and adds `linked_heaps` and the notes. */
void linked_heaps_describe(json_t *result);
/* Given a profile with its totals, notes if the process has grown by far more than those. */
void linked_heaps_note_growth(json_t *result);
/* Whether this code is in a module whose allocator has its blocks recorded. */
bool linked_heaps_records_blocks_of(uint64_t code);
/* In a forked child. */
void linked_heaps_after_fork(void);
