#include "common/heap/dynamic.h"

#include <string.h>

#include "common/array.h"
#include "common/os/system.h"

/* A damaged module can claim terabytes, so its extent alone does not bound a search. */
enum {
    MAX_CHAIN_SYMBOLS = 1 << 14,
    MAX_SEARCHED_SYMBOLS = 1 << 20
};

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

static bool lies_inside(const struct dynamic *tables, uint64_t address, size_t size)
{
    return address != 0 && range_holds(tables->extent, address) &&
           size <= tables->extent.end - address;
}

bool dynamic_copy(const struct dynamic *tables, void *out, uint64_t address, size_t size)
{
    bool is_inside = lies_inside(tables, address, size);
    if (is_inside) {
        peek_copy(out, address, size);
    } else {
        memset(out, 0, size);
    }
    return is_inside;
}

static void read_entries(struct dynamic *tables, uint64_t address)
{
    for (ElfW(Dyn) entry;
         dynamic_copy(tables, &entry, address, sizeof entry) && entry.d_tag != DT_NULL;
         address += sizeof entry) {
        if (entry.d_tag == DT_GNU_HASH) {
            tables->gnu_hash = entry.d_un.d_ptr;
        } else if (entry.d_tag > 0 && entry.d_tag < DT_NUM) {
            tables->values[entry.d_tag] = entry.d_un.d_val;
        }
    }
}

struct dynamic dynamic_read(const struct dl_phdr_info *module)
{
    struct dynamic tables = {
        .module = module, .bias = module->dlpi_addr, .extent = dynamic_extent(module)};
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            read_entries(&tables, tables.bias + module->dlpi_phdr[i].p_vaddr);
        }
    }
    return tables;
}

/* The loader turns these into addresses, except where the section is read-only. */
uint64_t dynamic_table(const struct dynamic *tables, uint64_t value)
{
    return value == 0 || range_holds(tables->extent, value) ? value : tables->bias + value;
}

static uint64_t symbol_address(const struct dynamic *tables, size_t index)
{
    uint64_t symbols = dynamic_table(tables, tables->values[DT_SYMTAB]);
    return symbols != 0 ? symbols + index * sizeof(ElfW(Sym)) : 0;
}

uint64_t dynamic_name(const struct dynamic *tables, size_t index)
{
    ElfW(Sym) symbol;
    dynamic_copy(tables, &symbol, symbol_address(tables, index), sizeof symbol);
    return dynamic_table(tables, tables->values[DT_STRTAB]) + symbol.st_name;
}

struct gnu_hash_header {
    uint32_t buckets;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t shift;
};

struct range dynamic_candidates(const struct dynamic *tables, const char *name)
{
    uint64_t table = dynamic_table(tables, tables->gnu_hash);
    struct gnu_hash_header header;
    dynamic_copy(tables, &header, table, sizeof header);
    if (header.buckets == 0) {
        uint32_t old[2];
        dynamic_copy(tables, old, dynamic_table(tables, tables->values[DT_HASH]), sizeof old);
        return (struct range){0, old[1]};
    }
    uint32_t hash = 5381;
    for (; *name != '\0'; name++) {
        hash = hash * 33 + (unsigned char)*name;
    }
    uint64_t buckets = table + sizeof header + header.filter_words * sizeof(ElfW(Addr));
    uint32_t entry = 0;
    dynamic_copy(tables, &entry, buckets + hash % header.buckets * sizeof entry, sizeof entry);
    struct range chain = {entry, entry};
    bool goes_on = chain.start >= header.first_symbol && chain.start != 0;
    while (goes_on && chain.end - chain.start < MAX_CHAIN_SYMBOLS) {
        uint64_t index = header.buckets + chain.end++ - header.first_symbol;
        goes_on = dynamic_copy(tables, &entry, buckets + index * sizeof entry, sizeof entry) &&
                  (entry & 1) == 0;
    }
    return chain;
}

static bool has_name(const struct dynamic *tables, size_t index, const char *name)
{
    uint64_t address = dynamic_name(tables, index);
    size_t size = strlen(name) + 1;
    return lies_inside(tables, address, size) && peek_length(address, size) == size - 1 &&
           memcmp(peek_view(address, size), name, size) == 0;
}

static uint64_t search(const struct dynamic *tables, struct range indices, const char *name,
                       bool is_defined)
{
    ElfW(Sym) symbol;
    indices.end = min_u64(indices.end, indices.start + MAX_SEARCHED_SYMBOLS);
    for (size_t i = indices.start;
         i < indices.end && dynamic_copy(tables, &symbol, symbol_address(tables, i), sizeof symbol);
         i++) {
        if ((symbol.st_shndx != SHN_UNDEF) == is_defined && has_name(tables, i, name)) {
            return symbol_address(tables, i);
        }
    }
    return 0;
}

uint64_t dynamic_find(const struct dynamic *tables, const char *name)
{
    return search(tables, dynamic_candidates(tables, name), name, true);
}

bool dynamic_imports(const struct dynamic *tables, const char *name)
{
    /* The GNU table leaves out the first symbols, and most imports are among those. */
    struct gnu_hash_header header;
    dynamic_copy(tables, &header, dynamic_table(tables, tables->gnu_hash), sizeof header);
    return search(tables, (struct range){0, header.first_symbol}, name, false) != 0 ||
           search(tables, dynamic_candidates(tables, name), name, false) != 0;
}
