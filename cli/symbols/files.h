/* Opens a module's file and its debug file. The names come from the host, and we may be root. */
#pragma once

#include <sys/types.h>

#include "common/heap/catalog.h"

/* Each returns a descriptor of a regular file with the module's build id, or -1. `pid` may be 0. */
int files_open_module(pid_t pid, const struct heap_module *module);
/* `link` is the name that the module gives its debug file, or NULL. */
int files_open_debug(pid_t pid, const struct heap_module *module, const char *link);
/* Whether the file has the CRC-32 that a debug link gives. */
bool files_has_checksum(int fd, uint32_t checksum);
