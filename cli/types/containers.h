/* What the standard libraries' containers and smart pointers hold, which their members do not say.
 */
#pragma once

#include "cli/types/debug_info.h"

/* Reads the type's members, once. Those of a known container are replaced by pointers to its nodes
 * or elements. */
void containers_load(struct debug_info *info, struct type *type);

/* Takes the demangled class of a vtable. If that is the block of std::make_shared, it returns the
 * class inside and sets `shift` to its offset. NULL if the class is not known. */
struct type *containers_find_class(struct debug_info *info, const char *name, uint32_t *shift);
