#include "common/allocators/walker.h"

#include <string.h>

const struct walker *walker_named(const char *name)
{
    for (const struct walker *const *walker = walkers; *walker != NULL; walker++) {
        if (strcmp((*walker)->name, name) == 0) {
            return *walker;
        }
    }
    return NULL;
}
