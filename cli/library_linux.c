#include "cli/library.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/array.h"
#include "common/version.h"

bool library_find(char path[PATH_MAX], struct error *err)
{
    static const char *const places[] = {HPCMD_SONAME, "libhpcmd.so", ("../lib/" HPCMD_SONAME),
                                         "../lib/libhpcmd.so"};
    char program[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) {
        return error_errno(err, ERROR_FAILED, "cannot find hpcmd's own location");
    }
    const char *folder = dirname(program);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char candidate[PATH_MAX + 32];
        snprintf(candidate, sizeof candidate, "%s/%s", folder, places[i]);
        if (realpath(candidate, path) != NULL) {
            return true;
        }
    }
    error_set(err, ERROR_FAILED, "the agent, " HPCMD_SONAME ", is neither in %s nor in ../lib",
              folder);
    return error_hint(err, "copy it there, or run: make install");
}
