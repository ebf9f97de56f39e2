#include "agent/allocators/exporter.h"

#include <link.h>
#include <string.h>

#include "agent/host/peek.h"

struct lookup {
    const char *name;
    uint64_t address;
};

static const void *find_table(const struct dl_phdr_info *module, ElfW(Sxword) tag)
{
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        for (const ElfW(Dyn) *entry = peek_pointer(module->dlpi_addr + segment->p_vaddr);
             segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == tag) {
                /* The loader turns these into addresses, except where the section is read-only. */
                uint64_t value = entry->d_un.d_ptr;
                return peek_pointer(value < module->dlpi_addr ? module->dlpi_addr + value : value);
            }
        }
    }
    return NULL;
}

/* One chain of the GNU hash table, or all of the old one. */
static struct range find_candidates(const struct dl_phdr_info *module, const char *name)
{
    const uint32_t *header = find_table(module, DT_GNU_HASH);
    if (header == NULL || header[0] == 0) {
        const uint32_t *old = find_table(module, DT_HASH);
        return (struct range){0, old != NULL ? old[1] : 0};
    }
    uint32_t hash = 5381;
    for (; *name != '\0'; name++) {
        hash = hash * 33 + (unsigned char)*name;
    }
    const uint32_t *buckets = header + 4 + header[2] * sizeof(ElfW(Addr)) / sizeof *header;
    struct range chain = {buckets[hash % header[0]], buckets[hash % header[0]]};
    while (chain.start >= header[1] && chain.start != 0 &&
           (buckets[header[0] + chain.end++ - header[1]] & 1) == 0) {
    }
    return chain;
}

static int search_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct lookup *lookup = context;
    const ElfW(Sym) *symbols = find_table(module, DT_SYMTAB);
    const char *names = find_table(module, DT_STRTAB);
    if (symbols == NULL || names == NULL) {
        return 0;
    }
    struct range chain = find_candidates(module, lookup->name);
    for (size_t i = chain.start; i < chain.end; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF &&
            strcmp(names + symbols[i].st_name, lookup->name) == 0) {
            lookup->address = module->dlpi_addr + symbols[i].st_value;
            return 1;
        }
    }
    return 0;
}

bool exporter_find(const char *function, Dl_info *module)
{
    struct lookup lookup = {.name = function};
    return dl_iterate_phdr(search_module, &lookup) != 0 &&
           dladdr(peek_pointer(lookup.address), module) != 0;
}
