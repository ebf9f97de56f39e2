/* Opens a module's file and its debug file. The names come from the host, and we may be root. */
#pragma once

#include <sys/types.h>

#include "common/heap/catalog.h"

/* Each returns a descriptor of a regular file with the module's build id, or -1. `pid` may be 0. */
int files_open_module(pid_t pid, const struct heap_module *module);
/* The same, but never a separate debug file, which lacks the code and the constants. */
int files_open_loadable(pid_t pid, const struct heap_module *module);
/* `link` is the name that the module gives its debug file, or NULL. As a last resort it asks the
 * servers in DEBUGINFOD_URLS. */
int files_open_debug(pid_t pid, const struct heap_module *module, const char *link);
/* The file that dwz has split off the debug file `debug_fd`, which gave its path and build id. */
int files_open_shared_debug(pid_t pid, const struct heap_module *shared, int debug_fd);
/* The ELF file that --exe or --sysroot gives for a module's path, whatever its build id; or -1. */
int files_open_given(const char *path);
/* Whether `fd`, which may be -1, is the file of --exe. */
bool files_is_given_program(int fd);
/* False unless it is an ELF file. The digits are "" if that has no build id. */
bool files_read_build_id(int fd, char digits[HEAP_BUILD_ID_DIGITS + 1]);
/* Whether the file has the CRC-32 that a debug link gives. */
bool files_has_checksum(int fd, uint32_t checksum);
