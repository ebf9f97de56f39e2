#include "agent/host/dynamic.h"

#include <string.h>

#include "common/array.h"
#include "common/os/system.h"

struct range dynamic_extent(const struct dl_phdr_info *module)
{
    struct range extent = {UINT64_MAX, 0};
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD) {
            extent.start = min_u64(
                extent.start, align_down(module->dlpi_addr + segment->p_vaddr, system_page_size()));
            extent.end =
                max_u64(extent.end, module->dlpi_addr + segment->p_vaddr + segment->p_memsz);
        }
    }
    return extent;
}

struct dynamic dynamic_read(const struct dl_phdr_info *module)
{
    struct dynamic tables = {.module = module, .extent = dynamic_extent(module)};
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        for (const ElfW(Dyn) *entry = peek_pointer(module->dlpi_addr + segment->p_vaddr);
             segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == DT_GNU_HASH) {
                tables.gnu_hash = entry->d_un.d_ptr;
            } else if (entry->d_tag > 0 && entry->d_tag < DT_NUM) {
                tables.values[entry->d_tag] = entry->d_un.d_val;
            }
        }
    }
    return tables;
}

/* The loader turns these into addresses, except where the section is read-only. */
void *dynamic_table(const struct dynamic *tables, uint64_t value)
{
    return value == 0 ? NULL
                      : peek_pointer(range_holds(tables->extent, value)
                                         ? value
                                         : tables->module->dlpi_addr + value);
}

const char *dynamic_name(const struct dynamic *tables, size_t index)
{
    const ElfW(Sym) *symbols = dynamic_table(tables, tables->values[DT_SYMTAB]);
    return (const char *)dynamic_table(tables, tables->values[DT_STRTAB]) + symbols[index].st_name;
}

struct range dynamic_candidates(const struct dynamic *tables, const char *name)
{
    const uint32_t *header = dynamic_table(tables, tables->gnu_hash);
    const uint32_t *old = dynamic_table(tables, tables->values[DT_HASH]);
    if (header == NULL || header[0] == 0) {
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

const ElfW(Sym) * dynamic_find(const struct dynamic *tables, const char *name)
{
    const ElfW(Sym) *symbols = dynamic_table(tables, tables->values[DT_SYMTAB]);
    struct range chain = symbols != NULL ? dynamic_candidates(tables, name) : (struct range){0};
    for (size_t i = chain.start; i < chain.end; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(dynamic_name(tables, i), name) == 0) {
            return &symbols[i];
        }
    }
    return NULL;
}

static bool has_undefined(const struct dynamic *tables, struct range indices, const char *name)
{
    const ElfW(Sym) *symbols = dynamic_table(tables, tables->values[DT_SYMTAB]);
    for (size_t i = indices.start; symbols != NULL && i < indices.end; i++) {
        if (symbols[i].st_shndx == SHN_UNDEF && strcmp(dynamic_name(tables, i), name) == 0) {
            return true;
        }
    }
    return false;
}

bool dynamic_imports(const struct dynamic *tables, const char *name)
{
    /* The GNU table leaves out the first symbols, and most imports are among those. */
    const uint32_t *header = dynamic_table(tables, tables->gnu_hash);
    return has_undefined(tables, (struct range){0, header != NULL ? header[1] : 0}, name) ||
           has_undefined(tables, dynamic_candidates(tables, name), name);
}
