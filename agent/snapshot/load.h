/* The agent's heap_load(): by a walk of the allocator, or else from the profiler's record. */
#pragma once

/* Call it just before the snapshot is taken. */
void heap_prepare(void);
