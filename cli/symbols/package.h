/* The distribution's package that a module came from. Nothing is run to find it. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/heap/catalog.h"

/* Appends words such as "the package redis-tools (usually redis-tools-dbgsym)". False if it is not
 * known. The module must have a build id; `pid` is as in files.h. */
bool package_find(pid_t pid, const struct heap_module *module, struct buffer *out);
