#include "cli/symbols/mapped.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/attach/target.h"
#include "common/text.h"

static char *copy_build_id(int fd)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const void *bytes = NULL;
    ssize_t size =
        elf != NULL && elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &bytes) : -1;
    char digits[HEAP_BUILD_ID_DIGITS + 1] = "";
    for (ssize_t i = 0; i < size && size <= HEAP_BUILD_ID_DIGITS / 2; i++) {
        snprintf(digits + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    }
    elf_end(elf);
    return size >= 0 ? text_copy(digits) : NULL;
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
