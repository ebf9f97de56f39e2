#include "cli/client/core.h"

#include <stddef.h>

enum core_likeness core_recognize(const char *path)
{
    (void)path;
    return CORE_UNLIKE;
}

struct source_target *core_open(const char *path, struct error *err)
{
    error_set(err, ERROR_UNSUPPORTED, "%.200s: core files can be read only on Linux", path);
    return NULL;
}
