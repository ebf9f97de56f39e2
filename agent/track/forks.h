/* Keeps the profiler's locks free, and its pages protected, in a forked child. */
#pragma once

/* Only the first call counts. One thread at a time. */
void forks_follow(void (*in_child)(void));
