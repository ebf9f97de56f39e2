/* Profiles of tests/hosts/known_sites.cc. */
#pragma once

#include "tests/support/harness.h"

#define KNOWN_SITES HOSTS "known_sites"

enum {
    KNOWN_LIVE_BYTES = 1000000 + 300000 + 400000 + 7001 + 7002 + 200000 + 7003,
    KNOWN_CHURN_BYTES = 5000000,
    KNOWN_MMAP_BYTES = 1 << 21
};

/* Starts `program`, and has it allocate while every allocation is recorded. `lines` may be NULL. */
struct host known_sites_profiled(const char *program, json_t **lines);
/* The same for a copy in which the function of 400,000 bytes has this name. */
struct host known_sites_renamed(const char *name);
