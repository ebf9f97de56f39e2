/* Finds structs by name: the definition of one that a unit only declares, the class that a vtable
 * names, and the struct around an embedded list head. */
#include <string.h>

#include "cli/types/dwarf_linux.h"
#include "cli/types/spelling.h"
#include "common/text.h"

enum {
    MAX_SCOPES = 24,
    SEARCHES_PER_RELEASE = 32,
    /* This many definitions of one name are compared. A header's struct has one in each unit. */
    COMPARED_DEFINITIONS = 16,
    /* A module with more structs is not searched for those that embed another. */
    MAX_SEARCHED_STRUCTS = 300000
};

struct search {
    const char *own_name; /* as DWARF has it, or NULL if the name comes from a demangler */
    const char *full_name;
    uint64_t key;
    enum language language;
    struct type *found;
    unsigned matches;
    bool is_ambiguous;
};

static uint64_t parent_of(const struct dwarf_module *module, Dwarf_Die *die)
{
    /* A nested class may be defined outside the class that declares it. */
    Dwarf_Die declaration;
    uint64_t entry =
        (uintptr_t)(dwarf_follow(die, DW_AT_specification, &declaration) ? declaration.addr
                                                                         : die->addr);
    size_t rank = ARRAY_RANK(&module->index.scopes, entry);
    const struct scope *scope = rank > 0 ? &module->index.scopes.items[rank - 1] : NULL;
    return scope != NULL && scope->entry == entry ? scope->parent : 0;
}

void dwarf_append_full_name(const struct dwarf_module *module, Dwarf_Die *die, struct buffer *name,
                            struct buffer *family)
{
    const char *names[MAX_SCOPES];
    size_t count = 0;
    Dwarf_Die at = *die;
    uint64_t parent = 0;
    do {
        const char *own = dwarf_diename(&at);
        names[count++] = own != NULL ? own : "(anonymous namespace)";
        parent = parent_of(module, &at);
    } while (parent != 0 && count < MAX_SCOPES && dwarf_entry(module, parent, &at));
    while (count-- > 0) {
        const char *part = names[count];
        const char *joint = count > 0 ? "::" : "";
        buffer_printf(name, "%s%s", part, joint);
        if (family != NULL && strcmp(part, "__1") != 0 && strcmp(part, "__cxx11") != 0) {
            buffer_printf(family, "%.*s%s", (int)strcspn(part, "<"), part, joint);
        }
    }
}

static bool has_name(const struct dwarf_module *module, Dwarf_Die *die, const struct search *search)
{
    const char *own = dwarf_diename(die);
    if (own == NULL || (search->own_name != NULL && strcmp(own, search->own_name) != 0)) {
        return false;
    }
    struct buffer full = {0};
    struct buffer plain = {0};
    dwarf_append_full_name(module, die, &full, NULL);
    if (search->own_name == NULL) {
        spelling_append(&plain, buffer_text(&full), search->language);
    }
    bool same =
        strcmp(buffer_text(search->own_name == NULL ? &plain : &full), search->full_name) == 0;
    buffer_free(&full);
    buffer_free(&plain);
    return same;
}

/* NOLINTNEXTLINE(misc-no-recursion): what it finds is defined, and so leads to no other search */
static void search_module(struct debug_info *info, struct dwarf_module *module,
                          struct search *search)
{
    const struct keyed_entry *structs = module->index.structs.items;
    for (size_t rank = ARRAY_RANK(&module->index.structs, search->key);
         rank > 0 && structs[rank - 1].key == search->key && search->matches < COMPARED_DEFINITIONS;
         rank--) {
        Dwarf_Die die;
        if (dwarf_entry(module, structs[rank - 1].entry, &die) && has_name(module, &die, search)) {
            struct type *type = dwarf_type(info, module, &die, search->language);
            search->is_ambiguous |= search->found != NULL && type != search->found;
            search->found = type;
            search->matches++;
        }
    }
}

/* `first` may be NULL. */
static struct type *search_modules(struct debug_info *info, struct dwarf_module *first,
                                   struct search *search)
{
    if (first != NULL) {
        search_module(info, first, search);
    }
    for (size_t i = 0; i < info->modules.count && search->matches == 0; i++) {
        struct dwarf_module *module = &info->modules.items[i];
        if (module != first && dwarf_module_read(info, module) != NULL) {
            search_module(info, module, search);
        }
    }
    /* A search reads a few bytes in each of many units, and the kernel maps much more. */
    for (size_t i = 0; info->searches % SEARCHES_PER_RELEASE == 0 && i < info->modules.count; i++) {
        dwarf_file_release_pages(&info->modules.items[i].own);
        dwarf_file_release_pages(&info->modules.items[i].shared);
    }
    info->searches++;
    return search->is_ambiguous ? NULL : search->found;
}

struct type *dwarf_find_definition(struct debug_info *info, struct dwarf_module *module,
                                   Dwarf_Die *declaration, enum language language)
{
    struct search search = {.own_name = dwarf_diename(declaration), .language = language};
    if (search.own_name == NULL) {
        return NULL;
    }
    struct buffer full = {0};
    dwarf_append_full_name(module, declaration, &full, NULL);
    search.full_name = buffer_text(&full);
    search.key = dwarf_hash_name(search.own_name);
    uint64_t hash = dwarf_hash(module->start, search.full_name, "");
    uint64_t known = id_map_get(&info->definitions, hash);
    struct type *type = known > 1 ? info->types.list.items[known - 2] : NULL;
    type = known == 0 ? search_modules(info, module, &search) : type;
    uint64_t *slot = id_map_slot(&info->definitions, hash);
    if (slot != NULL) {
        *slot = type != NULL ? type->number + 1 : 1;
    }
    buffer_free(&full);
    return type;
}

/* Skips the scopes, but not those of the template arguments. */
static const char *own_name_in(const char *full)
{
    const char *own = full;
    int depth = 0;
    for (const char *at = full; *at != '\0'; at++) {
        depth += (*at == '<') - (*at == '>');
        own = depth == 0 && text_starts_with(at, "::") ? at + 2 : own;
    }
    return own;
}

struct type *debug_info_find_class(struct debug_info *info, const char *name)
{
    struct buffer plain = {0};
    spelling_append(&plain, name, LANGUAGE_CXX);
    struct search search = {.full_name = buffer_text(&plain),
                            .key = dwarf_hash_name(own_name_in(name)),
                            .language = LANGUAGE_CXX};
    struct type *type = search_modules(info, NULL, &search);
    buffer_free(&plain);
    return type;
}

static uint64_t embedding_key(Dwarf_Die *inner, uint64_t offset)
{
    const char *name = dwarf_diename(inner);
    return dwarf_hash_name(name != NULL ? name : "") + offset;
}

static bool list_embedded(struct dwarf_module *module, uint64_t entry)
{
    Dwarf_Die outer;
    Dwarf_Die member;
    Dwarf_Die inner;
    uint64_t offset = 0;
    for (int status = dwarf_entry(module, entry, &outer) ? dwarf_child(&outer, &member) : 1;
         status == 0; status = dwarf_siblingof(&member, &member)) {
        if (dwarf_member_offset(&member, &offset) && dwarf_follow(&member, DW_AT_type, &inner) &&
            dwarf_peel_type(&inner, &inner) == 0 && dwarf_is_struct(dwarf_tag(&inner)) &&
            !ARRAY_PUSH(&module->index.embedders,
                        (struct keyed_entry){embedding_key(&inner, offset), entry})) {
            return false;
        }
    }
    return true;
}

static void list_embedders(struct debug_info *info, struct dwarf_module *module)
{
    struct dwarf_index *index = &module->index;
    if (index->has_embedders || index->structs.count > MAX_SEARCHED_STRUCTS) {
        return;
    }
    index->has_embedders = true;
    for (size_t i = 0; i < index->structs.count && !info->types.failed; i++) {
        info->types.failed = !list_embedded(module, index->structs.items[i].entry);
    }
    ARRAY_SORT(&index->embedders, array_compare_keys);
}

unsigned debug_info_find_embedders(struct debug_info *info, const struct type *inner,
                                   uint64_t offset, uint64_t min_bytes, uint64_t max_bytes,
                                   struct type **found)
{
    Dwarf_Die die;
    if (inner->entry == NULL || !dwarf_entry(inner->file, (uintptr_t)inner->entry, &die)) {
        return 0;
    }
    uint64_t key = embedding_key(&die, offset);
    *found = NULL;
    for (size_t i = 0; i < info->modules.count; i++) {
        struct dwarf_module *module = dwarf_module_read(info, &info->modules.items[i]);
        if (module == NULL) {
            continue;
        }
        list_embedders(info, module);
        const struct keyed_entry *embedders = module->index.embedders.items;
        for (size_t rank = ARRAY_RANK(&module->index.embedders, key);
             rank > 0 && embedders[rank - 1].key == key; rank--) {
            uint64_t size = dwarf_entry(module, embedders[rank - 1].entry, &die)
                                ? dwarf_number(&die, DW_AT_byte_size, 0)
                                : 0;
            struct type *type = size >= min_bytes && size <= max_bytes && size > 0
                                    ? dwarf_type(info, module, &die, inner->language)
                                    : NULL;
            if (type != NULL && *found != NULL && type != *found) {
                return 2;
            }
            *found = type != NULL ? type : *found;
        }
    }
    return *found != NULL ? 1 : 0;
}
