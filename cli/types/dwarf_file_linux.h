/* Opens a module's DWARF, wherever it is kept, and without the sections that types do not need. */
#pragma once

#include <elfutils/libdw.h>
#include <sys/types.h>

#include "common/heap/catalog.h"
#include "common/range.h"

struct dwarf_file {
    int fd;
    Elf *elf;
    Dwarf *dwarf;
    ARRAY(struct range) spilled;
};

/* Quick: it reads only headers. */
bool dwarf_file_exists(pid_t pid, const struct heap_module *module);
/* `shared` gets the file to which dwz has moved a part, or stays zeroed. Close both whatever the
 * result. They start zeroed. */
bool dwarf_file_open(pid_t pid, const struct heap_module *module, struct dwarf_file *own,
                     struct dwarf_file *shared, struct error *err);
/* Gives back the memory of the sections that wait on disk. */
void dwarf_file_release_pages(const struct dwarf_file *file);
void dwarf_file_close(struct dwarf_file *file);
