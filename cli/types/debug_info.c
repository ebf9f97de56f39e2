#include "cli/types/debug_info.h"

#include <string.h>

#include "common/text.h"

bool debug_info_skips(const struct heap_module *module)
{
    static const char *const prefixes[] = {
        "libc.",      "libc-",     "ld-",       "libpthread",  "libdl.",      "libdl-",
        "libm.",      "libm-",     "librt.",    "librt-",      "libnss_",     "libgcc_s",
        "libstdc++",  "libc++",    "libunwind", "libjemalloc", "libtcmalloc", "libmimalloc",
        "linux-vdso", "libresolv", "python3",   "libpython3"};
    const char *name = text_base_name(module->path);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(name, prefixes[i])) {
            return true;
        }
    }
    return strstr(name, "libhpcmd") != NULL;
}
