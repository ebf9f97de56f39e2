#include "agent/allocators/exporter.h"

#include <limits.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "common/heap/dynamic.h"

struct lookup {
    const char *name;
    uint64_t address;
};

static int search_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct lookup *lookup = context;
    struct dynamic tables = dynamic_read(module);
    const ElfW(Sym) *symbol = peek_pointer(dynamic_find(&tables, lookup->name));
    lookup->address = symbol != NULL ? module->dlpi_addr + symbol->st_value : 0;
    return symbol != NULL;
}

/* The loader's name for the program is argv[0], which a server may have written over. */
static void name_program(Dl_info *module)
{
    static char path[PATH_MAX];
    Dl_info program;
    if (dladdr(peek_pointer(getauxval(AT_PHDR)), &program) != 0 &&
        program.dli_fbase == module->dli_fbase &&
        readlink("/proc/self/exe", path, sizeof path - 1) > 0) {
        module->dli_fname = path;
    }
}

bool exporter_find(const char *function, Dl_info *module)
{
    struct lookup lookup = {.name = function};
    if (dl_iterate_phdr(search_module, &lookup) == 0 ||
        dladdr(peek_pointer(lookup.address), module) == 0) {
        return false;
    }
    name_program(module);
    return true;
}
