/* A made-up timeline of a week, in the shape that the agent sends. */
#pragma once

#include "tests/support/harness.h"

#define WEEK_START_MS 1767571200000LL /* 2026-01-05 00:00 UTC */
#define WEEK_HOUR_MS 3600000LL
#define WEEK_HOSTILE "</script><script>document.write(6*7+'pwned')</script>"

/* The heap in use starts at 100 MiB and gains 2 MiB an hour; RSS is 40 to 64 MiB above it. Samples
 * are 10 minutes apart, and 10 seconds in the last four hours. There are none in hours 60 to 72.
 * A trim runs every 12 hours, and two collections named WEEK_HOSTILE overlap in hour 84. */
json_t *week_timeline(void);
/* Renders a timeline as the command would. */
void week_write(const json_t *timeline, const char *name);
