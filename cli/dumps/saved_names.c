#include "cli/dumps/saved_names.h"

#include <string.h>

#include "cli/graph/naming.h"
#include "cli/memory/guard.h"
#include "cli/owners/tree.h"
#include "cli/symbols/symbols.h"
#include "protocol/hprof/format.h"

struct saved_symbol {
    uint64_t start;
    uint64_t size;
    size_t name; /* where it starts in `texts` */
    size_t length;
};

struct saved_names {
    struct symbols *symbols;
    ARRAY(struct saved_symbol) list;
    struct id_map symbol_by_address;
    struct buffer texts;
    bool is_demangled;
    ARRAY(uint64_t) origins;
    ARRAY(uint64_t) modules; /* those that had debug information */
    struct buffer owners;
};

struct saved_names *saved_names_new(void)
{
    struct saved_names *names = memory_alloc(sizeof *names);
    if (names != NULL && (names->symbols = symbols_new(0)) == NULL) {
        memory_free(names);
        return NULL;
    }
    return names;
}

void saved_names_free(struct saved_names *names)
{
    if (names != NULL) {
        symbols_free(names->symbols);
        ARRAY_FREE(&names->list);
        id_map_free(&names->symbol_by_address);
        buffer_free(&names->texts);
        ARRAY_FREE(&names->origins);
        ARRAY_FREE(&names->modules);
        buffer_free(&names->owners);
        memory_free(names);
    }
}

bool saved_names_add_symbol(struct saved_names *names, uint64_t address, uint64_t inside,
                            uint64_t size, const char *name, size_t length)
{
    if (address == 0 || inside > address || length == 0) {
        return true;
    }
    length = min_u64(length, HPROF_MAX_NAME_BYTES);
    struct saved_symbol symbol = {address - inside, size, names->texts.size, length};
    buffer_append(&names->texts, name, length);
    uint64_t *position = id_map_slot(&names->symbol_by_address, address);
    if (position == NULL || names->texts.failed || !ARRAY_PUSH(&names->list, symbol)) {
        return false;
    }
    *position = names->list.count;
    return true;
}

void saved_names_set_demangled(struct saved_names *names, bool is_demangled)
{
    names->is_demangled = is_demangled;
}

bool saved_names_add_origin(struct saved_names *names, uint64_t type)
{
    return ARRAY_PUSH(&names->origins, type);
}

bool saved_names_add_module(struct saved_names *names, uint64_t number)
{
    return ARRAY_PUSH(&names->modules, number);
}

bool saved_names_add_owners(struct saved_names *names, const char *json, size_t size)
{
    buffer_append(&names->owners, json, size);
    return !names->owners.failed;
}

static bool add_module(void *context, const struct heap_module *module, struct error *err)
{
    const struct saved_names *names = context;
    return symbols_add_module(names->symbols, module, err);
}

static bool name_symbol(void *context, uint64_t address, struct buffer *name, uint64_t *start,
                        uint64_t *size)
{
    const struct saved_names *names = context;
    uint64_t position = address != 0 ? id_map_get(&names->symbol_by_address, address) : 0;
    if (position == 0) {
        return symbols_find(names->symbols, address, name, start, size);
    }
    const struct saved_symbol *symbol = &names->list.items[position - 1];
    buffer_append(name, names->texts.data + symbol->name, symbol->length);
    *start = symbol->start;
    *size = symbol->size;
    return true;
}

/* A class named "S" or "i" would not survive a second demangling. */
static bool name_type(void *context, const char *mangled, struct buffer *name)
{
    const struct saved_names *names = context;
    if (!names->is_demangled) {
        symbols_demangle_type(mangled, name);
    }
    return !names->is_demangled;
}

struct namer saved_names_namer(struct saved_names *names)
{
    return (struct namer){add_module, name_symbol, name_type, names};
}

static bool suits(const struct saved_names *names, const struct heap_catalog *catalog)
{
    bool ok = names->origins.count < catalog->types.count;
    for (size_t i = 0; ok && i < names->origins.count; i++) {
        ok = names->origins.items[i] < catalog->types.count - names->origins.count;
    }
    for (size_t i = 0; ok && i < names->modules.count; i++) {
        ok = names->modules.items[i] < catalog->modules.count &&
             (i == 0 || names->modules.items[i] > names->modules.items[i - 1]);
    }
    return ok;
}

static bool has_debug_files(const struct saved_names *names, const struct heap_catalog *catalog)
{
    bool has_all = true;
    for (size_t i = 0; has_all && i < names->modules.count; i++) {
        has_all = naming_reads_module(0, &catalog->modules.items[names->modules.items[i]]);
    }
    return has_all;
}

static bool put_owners(const struct saved_names *names, json_t *result, struct error *err)
{
    json_t *saved = json_loadb(buffer_text(&names->owners), names->owners.size, 0, NULL);
    json_make_printable(saved);
    owner_tree tree = {0};
    bool is_whole =
        json_is_array(json_object_get(saved, "owners")) && owner_tree_read(&tree, saved, err);
    json_object_set(result, "owners", json_object_get(saved, "owners"));
    json_object_set(result, "missing_debug_info", json_object_get(saved, "missing_debug_info"));
    ARRAY_FREE(&tree);
    json_decref(saved);
    return memory_check_json(err) &&
           (is_whole || error_set(err, ERROR_PROTOCOL, "the saved owners are malformed"));
}

bool saved_names_settle(struct saved_names *names, struct heap_catalog *catalog,
                        struct graph *graph, json_t *result, struct error *err)
{
    if (!suits(names, catalog)) {
        return error_set(err, ERROR_PROTOCOL, "the saved names do not match the catalog");
    }
    if (!naming_is_wanted(graph) || has_debug_files(names, catalog)) {
        catalog->types.count -= names->origins.count;
        return true;
    }
    return !naming_leave_to_dump(graph) || put_owners(names, result, err);
}

uint32_t saved_names_origin(const struct saved_names *names, size_t number)
{
    return (uint32_t)names->origins.items[number];
}
