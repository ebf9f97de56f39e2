#include "agent/allocators/exporter.h"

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

bool exporter_find(const char *function, Dl_info *module)
{
    struct lookup lookup = {.name = function};
    return dl_iterate_phdr(search_module, &lookup) != 0 &&
           dladdr(peek_pointer(lookup.address), module) != 0;
}
