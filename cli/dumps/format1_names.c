/* The agent has no symbols, so a dump of format 1 that it wrote itself has "module+0xOFFSET" for
 * globals and frames, and mangled types. Here those names become addresses again, and are resolved.
 */
#include "cli/dumps/parts.h"
#include "cli/symbols/symbols.h"
#include "cli/symbols/unnamed.h"
#include "common/text.h"

/* A root whose `thread` has this value is a global that passes for a mapping, so that
 * names_resolve() does not split it. */
#define KEPT_WHOLE UINT32_MAX

static bool find_address(const struct heap_catalog *catalog, const char *name, uint64_t *address)
{
    size_t length = 0;
    uint64_t offset = 0;
    if (!unnamed_parse(name, &length, &offset)) {
        return text_starts_with(name, "0x") && units_parse_count(name, address);
    }
    struct buffer base = {0};
    bool found = false;
    for (size_t i = 0; i < catalog->modules.count && !found; i++) {
        const struct heap_module *module = &catalog->modules.items[i];
        *address = module->bias + offset;
        if (*address >= module->start && *address < module->end) {
            const char *file = text_base_name(module->path);
            base.size = 0;
            text_append_printable(&base, file, strlen(file));
            found = base.size == length && memcmp(buffer_text(&base), name, length) == 0;
        }
    }
    buffer_free(&base);
    return found;
}

/* False if any name is a symbol. With symbols, at least libc's functions have names. */
static bool recover_addresses(struct heap_catalog *catalog)
{
    bool ok = catalog->modules.count > 0;
    for (size_t i = 0; ok && i < catalog->threads.count; i++) {
        const struct heap_thread *thread = &catalog->threads.items[i];
        for (size_t frame = 0; ok && frame < thread->frames.count; frame++) {
            ok = find_address(catalog, thread->frames.items[frame].name,
                              &thread->frames.items[frame].pc);
        }
    }
    for (size_t i = 0; ok && i < catalog->types.count; i++) {
        const frame_list *frames = &catalog->types.items[i].frames;
        /* A frame in a module that was unloaded keeps its name. */
        for (size_t frame = 0; frame < frames->count; frame++) {
            uint64_t pc = 0;
            frames->items[frame].pc =
                find_address(catalog, frames->items[frame].name, &pc) ? pc : 0;
        }
    }
    for (size_t i = 0; ok && i < catalog->roots.count; i++) {
        struct heap_root *root = &catalog->roots.items[i];
        ok = root->kind != ROOT_GLOBAL || find_address(catalog, root->name, &root->start);
    }
    return ok;
}

static bool lacks_offsets(const struct heap_catalog *catalog, const struct heap_root *root)
{
    return root->kind == ROOT_GLOBAL && root->pointer_count > 0 &&
           catalog->pointers.items[root->first_pointer].offset == FIGURE_UNKNOWN;
}

static bool continues(const struct heap_catalog *catalog, const struct heap_root *before,
                      const struct heap_root *root)
{
    return before->kind == ROOT_GLOBAL && root->kind == ROOT_GLOBAL &&
           before->first_pointer + before->pointer_count == root->first_pointer &&
           before->start <= root->start &&
           catalog_find_module(catalog, before->start) == catalog_find_module(catalog, root->start);
}

/* Makes one root of each module's globals again, as they were captured. Returns how many tables
 * stay apart because the file does not say where their pointers lie. */
static size_t join_globals(struct heap_catalog *catalog)
{
    size_t kept = 0;
    size_t tables = 0;
    for (size_t i = 0; i < catalog->roots.count; i++) {
        struct heap_root root = catalog->roots.items[i];
        struct heap_root *before = &catalog->roots.items[kept > 0 ? kept - 1 : 0];
        if (lacks_offsets(catalog, &root)) {
            root.kind = ROOT_MAPPING;
            root.thread = KEPT_WHOLE;
            tables++;
        }
        if (kept == 0 || !continues(catalog, before, &root)) {
            catalog->roots.items[kept++] = root;
            continue;
        }
        for (size_t at = 0; at < root.pointer_count; at++) {
            catalog->pointers.items[root.first_pointer + at].offset += root.start - before->start;
        }
        before->pointer_count += root.pointer_count;
        memory_free(root.name);
    }
    catalog->roots.count = kept;
    return tables;
}

bool dump_relabel(struct heap_catalog *catalog, json_t *result, struct error *err)
{
    if (!recover_addresses(catalog)) {
        return true;
    }
    struct symbols *symbols = symbols_new(0);
    if (symbols == NULL) {
        return error_no_memory(err);
    }
    if (join_globals(catalog) > 0) {
        json_put_note(result, "the dump was written without symbols, and large tables of pointers "
                              "cannot be given theirs; they may include the variables beside them");
    }
    struct namer namer = symbols_namer(symbols);
    bool ok = names_resolve(catalog, &namer, err);
    for (size_t i = 0; i < catalog->roots.count; i++) {
        struct heap_root *root = &catalog->roots.items[i];
        root->kind = root->thread == KEPT_WHOLE ? ROOT_GLOBAL : root->kind;
    }
    symbols_free(symbols);
    return ok;
}
