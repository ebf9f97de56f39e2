/* Turns the name that a compiler or a demangler gives a type into the one that people write. */
#pragma once

#include "cli/types/type.h"
#include "common/buffer.h"

/* Drops what the source leaves out: default template arguments, inline namespaces and, in Rust,
 * the paths of modules. Two spellings of one C++ type come out alike. */
void spelling_append(struct buffer *out, const char *name, enum language language);
