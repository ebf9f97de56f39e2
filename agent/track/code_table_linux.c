#include "agent/track/code_table.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "agent/runtime/loader.h"
#include "agent/track/imports.h"
#include "common/heap/dynamic.h"
#include "common/heap/image.h"
#include "common/os/proc.h"

enum {
    CAPACITY = 4096,
    PATH_BYTES = 512
};

struct entry {
    struct image_module module; /* its path and headers are not kept */
    unsigned alias;
    uint64_t unloads; /* as of when it was last seen */
    char path[PATH_BYTES];
};

/* As glibc's struct dl_find_object, which its headers lack before 2.35. */
struct found_object {
    uint64_t flags;
    const ElfW(Ehdr) * start;
    void *end;
    const struct link_map *link_map;
    uint64_t rest[16];
};

struct search {
    uint64_t pc;
    struct dl_phdr_info *module;
};

static struct entry *entries;
static _Atomic size_t count;
static _Atomic uint64_t unloads;
static char program_path[PATH_BYTES];
static int (*find_object)(void *address, struct found_object *found);

bool code_table_open(void)
{
    *(void **)&find_object = peek_pointer(imports_find_definition("_dl_find_object").address);
    ssize_t length = readlink(PROC_SELF "/exe", program_path, sizeof program_path - 1);
    program_path[length > 0 ? length : 0] = '\0';
    count = 0;
    entries = memory_alloc(CAPACITY * sizeof *entries);
    return entries != NULL;
}

void code_table_close(void)
{
    count = 0;
    memory_free(entries);
    entries = NULL;
}

static int keep_if_holder(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    const struct search *search = context;
    *search->module = *module;
    return range_holds(dynamic_extent(module), search->pc);
}

bool code_table_can_locate(void)
{
    return find_object != NULL || loader_try_in_hook(LOADER_LIST);
}

/* dl_iterate_phdr() takes a lock that the allocating thread may be waiting behind, so it is only
 * for a libc that has nothing better. */
bool code_table_locate(uint64_t pc, struct dl_phdr_info *module)
{
    static struct found_object found;
    if (find_object == NULL) {
        return loader_await(LOADER_LIST, loader_try) &&
               dl_iterate_phdr(keep_if_holder, &(struct search){pc, module}) != 0;
    }
    if (find_object(peek_pointer(pc), &found) != 0) {
        return false;
    }
    /* Of a program with gaps between its segments, `start` is that of one segment. */
    bool is_program = found.link_map->l_prev == NULL && found.link_map->l_name[0] == '\0';
    if (!is_program && memcmp(found.start->e_ident, ELFMAG, SELFMAG) != 0) {
        return false;
    }
    *module = (struct dl_phdr_info){
        .dlpi_addr = found.link_map->l_addr,
        .dlpi_name = found.link_map->l_name,
        .dlpi_phdr = peek_pointer(is_program ? getauxval(AT_PHDR)
                                             : (uintptr_t)found.start + found.start->e_phoff),
        .dlpi_phnum = is_program ? (ElfW(Half))getauxval(AT_PHNUM) : found.start->e_phnum,
    };
    return true;
}

static bool is_same_place(const struct entry *entry, const struct image_module *module,
                          const char *path)
{
    return entry->module.bias == module->bias && strncmp(entry->path, path, PATH_BYTES - 1) == 0;
}

static unsigned record(struct image_module *module, const char *path)
{
    /* Only after an unload can another build have the same path, and its id is slow to read. */
    uint64_t now = unloads;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (entry->unloads == now && is_same_place(entry, module, path)) {
            return entry->alias;
        }
    }
    image_read_build_id(module);
    uint64_t taken = 0;
    for (struct entry *entry = entries; entry < entries + count; entry++) {
        if (entry->module.range.start < module->range.end &&
            module->range.start < entry->module.range.end) {
            if (is_same_place(entry, module, path) &&
                strcmp(entry->module.build_id, module->build_id) == 0) {
                entry->unloads = now;
                return entry->alias;
            }
            taken |= UINT64_C(1) << entry->alias;
        }
    }
    /* The last alias has no entries, so its frames stay without names and never get wrong ones. */
    unsigned alias = (unsigned)__builtin_ctzll(~taken);
    if (alias >= CODE_ALIASES - 1 || count == CAPACITY) {
        return CODE_ALIASES - 1;
    }
    entries[count].module = *module;
    entries[count].alias = alias;
    entries[count].unloads = now;
    memcpy(entries[count].path, path, strnlen(path, PATH_BYTES - 1));
    count++;
    return alias;
}

unsigned code_table_record(const struct dl_phdr_info *module)
{
    struct image_module found = {dynamic_extent(module), module->dlpi_addr,
                                 .headers = module->dlpi_phdr, .header_count = module->dlpi_phnum};
    return record(&found, module->dlpi_name[0] != '\0' ? module->dlpi_name : program_path);
}

void code_table_note_unload(void)
{
    unloads++;
}

bool code_table_get(size_t index, struct heap_module *module)
{
    if (index >= count) {
        return false;
    }
    struct entry *entry = &entries[index];
    uint64_t shift = (uint64_t)entry->alias << CODE_ALIAS_SHIFT;
    *module =
        (struct heap_module){entry->module.range.start + shift, entry->module.range.end + shift,
                             entry->module.bias + shift, entry->path, entry->module.build_id};
    return true;
}
