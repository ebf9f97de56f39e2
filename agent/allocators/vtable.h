/* Finds a C++ class's virtual functions in a module that has no symbols. */
#pragma once

#include "agent/allocators/loaded.h"

/* What an object of the class has as its first word. `name` is as in its type_info, and the class
 * must have at least `slots` virtual functions. 0 unless there is exactly one such table. The
 * module must be kept loaded. */
uint64_t vtable_find(const struct loaded *module, const char *name, size_t slots);
