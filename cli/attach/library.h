/* The agents that go with this program, one for each family of C libraries. */
#pragma once

#include <limits.h>

#include "common/error.h"

enum libc_family {
    FAMILY_GLIBC,
    FAMILY_MUSL
};

/* Beside the program, as in the build tree, or in ../lib, as installed. An agent for a C library
 * other than the system's is in a folder of that name there. */
bool library_find(enum libc_family family, char path[PATH_MAX], struct error *err);
/* The C library that execvp() would start `program` with; in doubt, that of /bin/sh. */
enum libc_family library_family_of_program(const char *program);
/* Fails if it can tell that LD_PRELOAD will have no effect on `program` or its interpreter. */
bool library_check_program(const char *program, struct error *err);
