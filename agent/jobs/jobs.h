/* Runs the jobs that the options ask for, on the server's thread. Without one, nothing wakes it. */
#pragma once

#include <uv.h>

/* The handles close with the loop's others. */
void jobs_open(uv_loop_t *loop);
/* Before the thread closes its descriptors. */
void jobs_interrupt(void);
