/* The main commands against what tests/hosts/known_heap.c, glibc and the kernel say. */
#pragma once

#include "tests/support/harness.h"

/* Each starts a host of its own, without the agent, so that the first command attaches. */
void known_heap_check_blocks(const char *environment, const char *program);
void known_heap_check_figures(const char *environment, const char *program, size_t arenas);
void known_heap_check_mapped_count(const char *environment, const char *program);
void known_heap_check_trim(const char *environment, const char *program);
void known_heap_check_stacks(const char *environment, const char *program);
