/* The processes of a job, and what is known of each from the notes of protocol/leak_notes.h. */
#pragma once

#include <sys/types.h>

#include "common/array.h"
#include "common/id_map.h"
#include "protocol/json.h"
#include "protocol/leak_notes.h"

enum member_state {
    MEMBER_LOADING, /* a program was started, and no agent has spoken from it */
    MEMBER_RUNNING,
    MEMBER_CHECKING,
    MEMBER_CHECKED,
    MEMBER_FAILED,
    MEMBER_VOID, /* a child of vfork() whose exec failed */
};

struct member {
    pid_t pid; /* 0 if unknown */
    enum member_state state;
    char *program;
    char *failure;
    json_t *report;
    bool awaits_spawn; /* it has spoken before any note of its parent's */
    int signal;        /* that ended it, if we were its parent */
    bool is_alive;     /* at the end of the job */
};

/* Starts zeroed. Pointers to members last until the next change. */
struct ledger {
    ARRAY(struct member) members;
    struct id_map by_pid;    /* to the latest member's place, plus one */
    struct id_map by_ticket; /* the same */
    bool failed;             /* for lack of memory */
};

/* Any note but NOTE_REPORT. Its text ends with a NUL. */
void ledger_take_note(struct ledger *ledger, pid_t sender, const struct leak_note *note);
/* These give NULL if there is none. */
struct member *ledger_find(const struct ledger *ledger, pid_t pid);
struct member *ledger_find_ticket(const struct ledger *ledger, uint64_t ticket);
void ledger_free(struct ledger *ledger);
