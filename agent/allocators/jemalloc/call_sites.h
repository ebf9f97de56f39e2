/* Finds mallctl() in a jemalloc that has no symbol for it. */
#pragma once

#include "agent/allocators/loaded.h"

/* 0 unless it is certain. */
uint64_t call_sites_find_mallctl(const struct loaded *module);

struct call_site {
    uint64_t argument; /* the constant that is the first argument */
    uint64_t callee;   /* 0 if no call follows soon */
};

/* Each architecture has a file that defines it. It finds the next instruction from `*at` on that
 * loads an address within `constants` as a first argument, and moves `*at` past it. */
bool call_sites_next(const struct loaded_piece *code, struct range constants, size_t *at,
                     struct call_site *site);
