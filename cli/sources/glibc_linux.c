#include "cli/sources/glibc.h"

#include "common/allocators/glibc/glibc.h"
#include "common/text.h"

const struct image_module *glibc_find_library(const struct image *image,
                                              const struct loader *loader)
{
    const struct image_module *found = modules_first_to_define(image, loader, GLIBC_SYMBOL);
    if (found != NULL) {
        return found;
    }
    for (size_t i = 0; i < image->modules.count; i++) {
        if (modules_defines(&image->modules.items[i], GLIBC_SYMBOL)) {
            return &image->modules.items[i];
        }
    }
    /* A core whose libc.so is not at hand has its data, but not its symbols. */
    for (size_t i = 0; i < image->modules.count; i++) {
        const char *name = text_base_name(image->modules.items[i].path);
        if (text_starts_with(name, "libc.so.6") || text_starts_with(name, "libc-2.")) {
            return &image->modules.items[i];
        }
    }
    return NULL;
}

static const char *get_version(const struct allocator *self)
{
    (void)self;
    return glibc_adopted_version();
}

const struct allocator allocator_glibc = {
    .name = "glibc",
    .version = get_version,
    .read_stats = glibc_read_stats,
    .scan = glibc_scan,
    .end_scan = glibc_end_scan,
    .survey = glibc_survey,
    .walk = glibc_walk,
};
