/* What the processes under "hpcmd run --leak-check" tell the hpcmd that started them. It is private
 * to one version: an agent of another stays unheard, and its process counts as unchecked.
 *
 * Each note has a connection of its own to an abstract socket, so a process keeps no descriptor
 * that it could notice or close. The order of the connections is that of the events.
 *
 * NOTE_REPORT comes from the snapshot, and is followed by `size` bytes of JSON. If that has
 * `sites`, hpcmd answers with a byte for each, which is 1 if it is suppressed. If any is, the
 * snapshot sends a struct leak_count for each: what stays lost when the suppressed blocks count as
 * roots.
 */
#pragma once

#include <stdint.h>

/* Its value is the end of the socket's name and then the token. Names are public. */
#define LEAK_VARIABLE "HPCMD_LEAK_CHECK"
#define LEAK_SOCKET_PREFIX "leak-check-1."

enum {
    LEAK_NAME_BYTES = 16,
    LEAK_TOKEN_BYTES = 16
};

enum leak_note_kind {
    NOTE_START,       /* the agent has loaded into the program `text` */
    NOTE_FORK,        /* from the child */
    NOTE_EXEC,        /* of `text`; `number` is 1 in a child that has sent no NOTE_FORK */
    NOTE_EXEC_FAILED, /* the same */
    NOTE_SPAWN,       /* of `text`, with the pid `number`; 0 if that is unknown */
    NOTE_EXIT,        /* a check begins; `number` is its ticket */
    NOTE_REPORT,      /* `number` is the ticket */
    NOTE_FAILURE,     /* `text` says why there is no check */
};

struct leak_note {
    char token[LEAK_TOKEN_BYTES];
    uint64_t kind;
    uint64_t number;
    uint64_t size;
    char text[320];
};

struct leak_count {
    uint64_t direct_blocks;
    uint64_t direct_bytes;
    uint64_t indirect_blocks;
    uint64_t indirect_bytes;
};
