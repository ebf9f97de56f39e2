/* A copy-on-write child of the host, in which the heap is read at leisure. */
#pragma once

#include <sys/types.h>

#include "agent/snapshot/channel.h"
#include "common/allocators/allocator.h"

/* Runs in the child, and answers through the channel. Nothing that it allocates need be freed. */
typedef bool snapshot_work(struct image *image, void *context, struct error *err);

struct snapshot {
    pid_t pid;
    int fd; /* the channel; it does not block */
    double pause_ms;
    uint64_t least_room_bytes;
};

/* Keeps `allocator`, unless NULL, still for the copy. Without `force`, refuses if the memory
 * limit leaves too little room, if the host has locked its memory, or if it may not own its hugetlb
 * pages. It plans what restore.h is to put back afterwards. */
bool snapshot_start(struct snapshot *snapshot, const struct allocator *allocator, bool force,
                    snapshot_work *work, void *context, struct error *err);
/* Fails once the host has written to so many shared pages that the limit is near. */
bool snapshot_check_room(const struct snapshot *snapshot, struct error *err);
void snapshot_kill(const struct snapshot *snapshot);
/* Kills the child if it still runs, and waits for it. Fails unless it had ended by itself. */
bool snapshot_end(struct snapshot *snapshot, struct error *err);
