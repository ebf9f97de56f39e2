#include "cli/symbols/mapped.h"

#include <unistd.h>

#include "cli/attach/target.h"
#include "cli/symbols/files.h"
#include "common/text.h"

static char *copy_build_id(int fd)
{
    char digits[HEAP_BUILD_ID_DIGITS + 1];
    return files_read_build_id(fd, digits) ? text_copy(digits) : NULL;
}

static void add_module(const struct target *target, const struct mapping *first,
                       struct heap_catalog *catalog)
{
    int fd = target_open_file(target, first);
    if (fd < 0) {
        return;
    }
    struct heap_module module = {.start = first->start,
                                 .path = text_copy(target_inner_path(target, first)),
                                 .build_id = copy_build_id(fd)};
    close(fd);
    if (module.path == NULL || module.build_id == NULL || !ARRAY_PUSH(&catalog->modules, module)) {
        memory_free(module.path);
        memory_free(module.build_id);
    }
}

void mapped_add_modules(const struct process *process, struct heap_catalog *catalog)
{
    struct target target;
    struct error ignored;
    bool is_open = target_open(&target, process, &ignored);
    const struct mapping *first = NULL;
    for (size_t i = 0; is_open && i < target.maps.list.count; i++) {
        const struct mapping *mapping = &target.maps.list.items[i];
        first = mapping->inode != 0 && mapping->offset == 0 ? mapping : first;
        if (first != NULL && mapping->executable && mapping->inode == first->inode) {
            add_module(&target, first, catalog);
            first = NULL;
        }
    }
    target_close(&target);
}
