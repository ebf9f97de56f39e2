/* Which threads an attach may stop without changing what their system calls return. */
#pragma once

#include "cli/client/process.h"
#include "common/id_map.h"
#include "common/os/tracee_watch.h"

struct candidate {
    struct tracee_watch watch;
    uint64_t judged_ns;
};

/* It starts zeroed, apart from `pid`. */
struct candidates {
    pid_t pid;
    ARRAY(struct candidate) list;
    struct id_map places; /* by thread, its index plus 1 */
};

/* Looks at the thread without stopping it. NULL when out of memory; valid until the next call. */
struct tracee_watch *candidates_look(struct candidates *candidates, pid_t tid);
/* Fails with the reason if a thread was spared for the sake of its calls. */
bool candidates_check_none_spared(const struct candidates *candidates, struct error *err);
void candidates_free(struct candidates *candidates);
/* For `may_copy_sockets` in struct descriptor_access. */
bool candidates_share_network(pid_t pid, pid_t tid);
