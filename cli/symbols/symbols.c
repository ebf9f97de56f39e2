#include "cli/symbols/symbols.h"

#include <elfutils/libdwfl.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/symbols/files.h"
#include "common/text.h"

struct symbol {
    uint64_t start;
    uint64_t size;
    const char *name;
};

struct module_symbols {
    struct heap_module module;
    bool tried;
    pid_t pid;
    Dwfl *session;
    Dwfl_Module *file;
    /* libdw searches a symbol table from end to end for each address. */
    ARRAY(struct symbol) table;
    struct lines lines;
};

struct symbols {
    pid_t pid;
    ARRAY(struct module_symbols) modules;
    bool sorted;
};

struct symbols *symbols_new(pid_t pid)
{
    struct symbols *symbols = memory_alloc(sizeof *symbols);
    if (symbols != NULL) {
        symbols->pid = pid;
    }
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    for (size_t i = 0; symbols != NULL && i < symbols->modules.count; i++) {
        struct module_symbols *entry = &symbols->modules.items[i];
        dwfl_end(entry->session);
        ARRAY_FREE(&entry->table);
        ARRAY_FREE(&entry->lines.units);
        memory_free(entry->module.path);
        memory_free(entry->module.build_id);
    }
    if (symbols != NULL) {
        ARRAY_FREE(&symbols->modules);
    }
    memory_free(symbols);
}

bool symbols_add_module(struct symbols *symbols, const struct heap_module *module,
                        struct error *err)
{
    struct module_symbols entry = {.module = *module, .pid = symbols->pid};
    entry.module.path = text_copy(module->path);
    entry.module.build_id = text_copy(module->build_id);
    symbols->sorted = false;
    if (entry.module.path == NULL || entry.module.build_id == NULL ||
        !ARRAY_PUSH(&symbols->modules, entry)) {
        memory_free(entry.module.path);
        memory_free(entry.module.build_id);
        return error_no_memory(err);
    }
    return true;
}

static struct module_symbols *find_entry(struct symbols *symbols, uint64_t address)
{
    if (!symbols->sorted) {
        ARRAY_SORT(&symbols->modules, array_compare_keys);
    }
    symbols->sorted = true;
    size_t rank = ARRAY_RANK(&symbols->modules, address);
    return rank > 0 && address < symbols->modules.items[rank - 1].module.end
               ? &symbols->modules.items[rank - 1]
               : NULL;
}

const struct heap_module *symbols_find_module(struct symbols *symbols, uint64_t address)
{
    struct module_symbols *entry = find_entry(symbols, address);
    return entry != NULL ? &entry->module : NULL;
}

static int find_debug_file(Dwfl_Module *file, void **context, const char *name, Dwarf_Addr base,
                           const char *path, const char *link, GElf_Word checksum,
                           char **found_path)
{
    (void)name;
    (void)base;
    (void)path;
    (void)found_path;
    /* With the debug file open, libdw is asking for dwz's shared file, which it can find itself. */
    Dwarf_Addr debug_bias = 0;
    dwfl_module_info(file, NULL, NULL, NULL, &debug_bias, NULL, NULL, NULL);
    const struct module_symbols *entry = *context;
    int fd = debug_bias == (Dwarf_Addr)-1 ? files_open_debug(entry->pid, &entry->module, link) : -1;
    /* Without a build id, only the link's checksum shows that the file is of another build. */
    if (fd >= 0 && entry->module.build_id[0] == '\0' && !files_has_checksum(fd, checksum)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Of several names for one address, the public one comes last and is the one found. */
static int compare_symbols(const void *left, const void *right)
{
    const struct symbol *first = left;
    const struct symbol *second = right;
    int order = compare_u64(first->start, second->start);
    order = order != 0 ? order : compare_u64(strspn(second->name, "_"), strspn(first->name, "_"));
    order = order != 0 ? order : compare_u64(strlen(second->name), strlen(first->name));
    return order != 0 ? order : strcmp(second->name, first->name);
}

static void read_table(struct module_symbols *entry)
{
    int count = dwfl_module_getsymtab(entry->file);
    for (int i = 0; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address = 0;
        GElf_Word section = 0;
        const char *name =
            dwfl_module_getsym_info(entry->file, i, &symbol, &address, &section, NULL, NULL);
        unsigned type = name != NULL ? GELF_ST_TYPE(symbol.st_info) : STT_NOTYPE;
        if ((type == STT_FUNC || type == STT_OBJECT || type == STT_GNU_IFUNC) &&
            section != SHN_UNDEF && symbol.st_size > 0 && name[0] != '\0' &&
            !ARRAY_PUSH(&entry->table, (struct symbol){address, symbol.st_size, name})) {
            break;
        }
    }
    if (entry->table.count > 0) {
        qsort(entry->table.items, entry->table.count, sizeof *entry->table.items, compare_symbols);
    }
}

static struct module_symbols *load(struct symbols *symbols, uint64_t address)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file};
    struct module_symbols *entry = find_entry(symbols, address);
    if (entry != NULL && !entry->tried) {
        entry->tried = true;
        entry->session = dwfl_begin(&callbacks);
        int fd = entry->session != NULL ? files_open_module(entry->pid, &entry->module) : -1;
        entry->file = fd >= 0 ? dwfl_report_elf(entry->session, entry->module.path,
                                                entry->module.path, fd, entry->module.bias, true)
                              : NULL;
        if (fd >= 0 && entry->file == NULL) {
            close(fd);
        }
        dwfl_report_end(entry->session, NULL, NULL);
    }
    if (entry == NULL || entry->file == NULL) {
        return NULL;
    }
    /* Each time, since adding a module moves the entries. */
    void **context = NULL;
    dwfl_module_info(entry->file, &context, NULL, NULL, NULL, NULL, NULL, NULL);
    bool is_new = *context == NULL;
    *context = entry;
    if (is_new) {
        read_table(entry);
    }
    return entry;
}

static void append_demangled(char *demangled, const char *mangled, struct buffer *name)
{
    buffer_printf(name, "%s", demangled != NULL ? demangled : mangled);
    free(demangled);
}

void symbols_demangle(const char *mangled, struct buffer *name)
{
    append_demangled(cplus_demangle(mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_AUTO), mangled, name);
}

void symbols_demangle_type(const char *mangled, struct buffer *name)
{
    append_demangled(cplus_demangle_v3(mangled, DMGL_PARAMS | DMGL_ANSI | DMGL_TYPES), mangled,
                     name);
}

bool symbols_find(struct symbols *symbols, uint64_t address, struct buffer *name, uint64_t *start,
                  uint64_t *size)
{
    struct module_symbols *entry = load(symbols, address);
    size_t rank = entry != NULL ? ARRAY_RANK(&entry->table, address) : 0;
    const struct symbol *symbol = rank > 0 ? &entry->table.items[rank - 1] : NULL;
    char *plain = symbol != NULL && address - symbol->start < symbol->size
                      ? text_copy_bytes(symbol->name, strcspn(symbol->name + 1, "@") + 1)
                      : NULL;
    if (plain == NULL) {
        return false;
    }
    symbols_demangle(plain, name);
    memory_free(plain);
    *start = symbol->start;
    *size = symbol->size;
    return true;
}

size_t symbols_find_source(struct symbols *symbols, uint64_t address,
                           struct source_frame frames[LINES_MAX_DEPTH])
{
    struct module_symbols *entry = load(symbols, address);
    Dwarf_Addr bias = 0;
    Dwarf *dwarf = entry != NULL ? dwfl_module_getdwarf(entry->file, &bias) : NULL;
    return dwarf != NULL ? lines_find(&entry->lines, dwarf, address - bias, frames) : 0;
}

static bool name_symbol(void *context, uint64_t address, struct buffer *name, uint64_t *start,
                        uint64_t *size)
{
    return symbols_find(context, address, name, start, size);
}

static bool name_type(void *context, const char *mangled, struct buffer *name)
{
    (void)context;
    symbols_demangle_type(mangled, name);
    return true;
}

static bool add_module(void *context, const struct heap_module *module, struct error *err)
{
    return symbols_add_module(context, module, err);
}

struct namer symbols_namer(struct symbols *symbols)
{
    return (struct namer){add_module, name_symbol, name_type, symbols};
}
