/* hpcmd's side of protocol/leak_notes.h. Nothing that arrives is trusted. */
#pragma once

#include "cli/leak_check/ledger.h"
#include "cli/leak_check/suppressions.h"

struct collector {
    int fd;                                             /* readable when a note waits */
    char value[LEAK_NAME_BYTES + LEAK_TOKEN_BYTES + 1]; /* for LEAK_VARIABLE */
    struct ledger ledger;
    const struct suppressions *suppressions;
};

bool collector_open(struct collector *collector, const struct suppressions *suppressions,
                    struct error *err);
/* Takes one note. False if none waits.
 *
 * A member's report gets `sites` with their frames' names. One that a rule matches has that rule's
 * number as `rule`, and each has `left`, with its figures after the suppressions. */
bool collector_take(struct collector *collector);
void collector_close(struct collector *collector);
