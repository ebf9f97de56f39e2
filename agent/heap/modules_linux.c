#include "agent/heap/modules.h"

#include <stddef.h>

#include "agent/heap/faults.h"
#include "agent/host/dynamic.h"

enum {
    MAX_LINK_MAPS = 1 << 16
};

struct query {
    const struct image_module *module;
    const char *symbol;
    uint64_t answer;
};

static struct dl_phdr_info describe(const struct image_module *module)
{
    return (struct dl_phdr_info){.dlpi_addr = module->bias,
                                 .dlpi_phdr = module->headers,
                                 .dlpi_phnum = (ElfW(Half))module->header_count};
}

/* The answer is 0 if the module's tables lead nowhere. */
static uint64_t ask(void (*question)(void *query), const struct image_module *module,
                    const char *symbol)
{
    struct query query = {module, symbol, 0};
    return faults_attempt(question, &query) ? query.answer : 0;
}

static void find_definition(void *context)
{
    struct query *query = context;
    struct dl_phdr_info info = describe(query->module);
    struct dynamic tables = dynamic_read(&info);
    query->answer = dynamic_find(&tables, query->symbol) != NULL;
}

static void find_import(void *context)
{
    struct query *query = context;
    struct dl_phdr_info info = describe(query->module);
    struct dynamic tables = dynamic_read(&info);
    query->answer = dynamic_imports(&tables, query->symbol);
}

static void find_debug_record(void *context)
{
    struct query *query = context;
    struct dl_phdr_info info = describe(query->module);
    query->answer = dynamic_read(&info).values[DT_DEBUG];
}

/* The loader has stored a variable's offset from the thread register, and the relocation has its
 * offset in the module's data. */
static void find_tls_offset(void *context)
{
    struct query *query = context;
    struct dl_phdr_info info = describe(query->module);
    struct dynamic tables = dynamic_read(&info);
    const ElfW(Rela) *entries = dynamic_table(&tables, tables.values[DT_RELA]);
    for (size_t i = 0; entries != NULL && i < tables.values[DT_RELASZ] / sizeof *entries; i++) {
        /* With no symbol, `r_info` is the type. Neither architecture uses the other's number. */
        if (entries[i].r_info == R_X86_64_TPOFF64 || entries[i].r_info == R_AARCH64_TLS_TPREL) {
            uint64_t stored = peek_word(info.dlpi_addr + entries[i].r_offset);
            query->answer = stored != 0 ? stored - (uint64_t)entries[i].r_addend : 0;
        }
    }
}

bool modules_defines(const struct image_module *module, const char *symbol)
{
    return ask(find_definition, module, symbol) != 0;
}

bool modules_imports(const struct image_module *module, const char *symbol)
{
    return ask(find_import, module, symbol) != 0;
}

bool modules_is_agent(const struct image_module *module)
{
    return modules_defines(module, "hpcmd_attach");
}

struct range modules_data(const struct image_module *module, size_t segment)
{
    const ElfW(Phdr) *header = &module->headers[segment];
    uint64_t start = module->bias + header->p_vaddr;
    if (header->p_type != PT_LOAD || (header->p_flags & PF_W) == 0) {
        return (struct range){0};
    }
    return (struct range){align_up(start, HEAP_WORD_BYTES),
                          align_down(start + header->p_memsz, HEAP_WORD_BYTES)};
}

struct range modules_static_tls(const struct image_module *module)
{
    uint64_t offset = ask(find_tls_offset, module, NULL);
    for (size_t i = 0; offset != 0 && i < module->header_count; i++) {
        if (module->headers[i].p_type == PT_TLS) {
            return (struct range){offset, offset + module->headers[i].p_memsz};
        }
    }
    return (struct range){0};
}

bool modules_read_loader(const struct image *image, struct loader *loader)
{
    *loader = (struct loader){0};
    uint64_t record = 0;
    for (size_t i = 0; record == 0 && i < image->modules.count; i++) {
        record = ask(find_debug_record, &image->modules.items[i], NULL);
    }
    if (!maps_cover(&image->maps, record, sizeof(struct r_debug))) {
        return true;
    }
    loader->module = image_find_module(image, peek_word(record + offsetof(struct r_debug, r_brk)));
    for (uint64_t map = peek_word(record + offsetof(struct r_debug, r_map));
         maps_cover(&image->maps, map, sizeof(struct link_map)) &&
         loader->link_maps.count < MAX_LINK_MAPS;
         map = peek_word(map + offsetof(struct link_map, l_next))) {
        if (!ARRAY_PUSH(&loader->link_maps, map)) {
            return false;
        }
    }
    return true;
}

const struct image_module *modules_of_link_map(const struct image *image, uint64_t link_map)
{
    return image_find_module(image, peek_word(link_map + offsetof(struct link_map, l_ld)));
}
