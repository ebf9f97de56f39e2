/* How much memory this process may still take before something is killed. */
#pragma once

#include <stdint.h>

/* Each is FIGURE_UNKNOWN if there is none or it cannot be read. */
struct memory_limit {
    uint64_t limit_bytes; /* the lowest limit of the cgroup and its visible ancestors */
    uint64_t room_bytes;  /* the least room under any of those or in the machine; cache is room */
};

struct memory_limit limit_read(void);
/* The same for a cgroup file and a mountinfo file in `folder`, and without the machine's room. */
struct memory_limit limit_read_cgroup(const char *folder);
