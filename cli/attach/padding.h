/* Finds bytes in a process that stay mapped for its whole life, and that nothing in it uses. */
#pragma once

#include "cli/attach/target.h"

/* The address of `size` such bytes, or 0. They are read-only to the process. */
uint64_t padding_find(const struct target *target, uint64_t size);
