#include "common/heap/names.h"

#include <inttypes.h>
#include <string.h>

#include "common/runtimes/frames/frame.h"
#include "common/text.h"

/* Without symbols, so many pointers with gaps no wider than this are taken for one table. */
enum {
    TABLE_POINTERS = 32,
    TABLE_GAP_BYTES = 256
};

struct resolver {
    struct heap_catalog *catalog;
    const struct namer *namer;
    struct buffer name;
    bool failed;
};

/* Moves the name that has been built into `slot`. */
static void store_name(struct resolver *resolver, char **slot)
{
    struct buffer printable = {0};
    text_append_printable(&printable, buffer_text(&resolver->name), resolver->name.size);
    resolver->failed = resolver->failed || resolver->name.failed || printable.failed;
    resolver->name.size = 0;
    memory_free(*slot);
    *slot = printable.data;
}

static bool find_symbol(struct resolver *resolver, uint64_t address, uint64_t *start,
                        uint64_t *size)
{
    const struct namer *namer = resolver->namer;
    return namer->symbol != NULL &&
           namer->symbol(namer->context, address, &resolver->name, start, size);
}

static void name_by_offset(struct resolver *resolver, uint64_t address)
{
    const struct heap_module *module = catalog_find_module(resolver->catalog, address);
    if (module != NULL) {
        buffer_printf(&resolver->name, "%s+", text_base_name(module->path));
    }
    buffer_printf(&resolver->name, "0x%" PRIx64, address - (module != NULL ? module->bias : 0));
}

static void resolve_frames(struct resolver *resolver, frame_list *frames)
{
    for (struct heap_frame *frame = frames->items;
         frame != NULL && frame < frames->items + frames->count; frame++) {
        uint64_t start = 0;
        uint64_t size = 0;
        /* A runtime's frame comes with its name, and one from a file may have nothing else. */
        if ((frame->pc == 0 || frame_language(frame->pc) != LANGUAGE_NATIVE) &&
            frame->name != NULL) {
            buffer_printf(&resolver->name, "%s", frame->name);
        } else if (!find_symbol(resolver, frame->pc, &start, &size)) {
            name_by_offset(resolver, frame->pc);
        }
        store_name(resolver, &frame->name);
    }
}

static void resolve_types(struct resolver *resolver)
{
    const struct namer *namer = resolver->namer;
    for (size_t i = 1; i < resolver->catalog->types.count; i++) {
        struct heap_type *type = &resolver->catalog->types.items[i];
        if (type->traits != 0 || namer->type == NULL ||
            !namer->type(namer->context, type->name, &resolver->name)) {
            buffer_printf(&resolver->name, "%s", type->name);
        }
        store_name(resolver, &type->name);
        resolve_frames(resolver, &type->frames);
        for (size_t n = 0; n < type->members.count; n++) {
            buffer_printf(&resolver->name, "%s", type->members.items[n].name);
            store_name(resolver, &type->members.items[n].name);
        }
    }
}

static void resolve_thread(struct resolver *resolver, struct heap_thread *thread)
{
    buffer_printf(&resolver->name, "%s", thread->name);
    store_name(resolver, &thread->name);
    resolve_frames(resolver, &thread->frames);
}

/* How many of the `count` pointers at `pointers` belong with the first, which has no symbol. */
static size_t count_table(struct resolver *resolver, uint64_t base,
                          const struct heap_pointer *pointers, size_t count)
{
    size_t taken = 1;
    uint64_t start = 0;
    uint64_t size = 0;
    while (taken < count &&
           pointers[taken].offset - pointers[taken - 1].offset <= TABLE_GAP_BYTES &&
           !find_symbol(resolver, base + pointers[taken].offset, &start, &size)) {
        taken++;
    }
    resolver->name.size = 0;
    return taken >= TABLE_POINTERS ? taken : 1;
}

/* Takes the first symbol's pointers off `rest`. */
static struct heap_root split_global(struct resolver *resolver, struct heap_root *rest)
{
    struct heap_pointer *pointers = &resolver->catalog->pointers.items[rest->first_pointer];
    uint64_t address = rest->start + pointers[0].offset;
    struct heap_root root = {
        .kind = ROOT_GLOBAL, .first_pointer = rest->first_pointer, .pointer_count = 1};
    uint64_t size = 0;
    if (find_symbol(resolver, address, &root.start, &size)) {
        while (root.pointer_count < rest->pointer_count &&
               rest->start + pointers[root.pointer_count].offset - root.start < size) {
            root.pointer_count++;
        }
    } else {
        root.start = address;
        root.pointer_count = count_table(resolver, rest->start, pointers, rest->pointer_count);
        name_by_offset(resolver, address);
    }
    store_name(resolver, &root.name);
    for (size_t i = 0; i < root.pointer_count; i++) {
        pointers[i].offset += rest->start - root.start;
    }
    rest->first_pointer += root.pointer_count;
    rest->pointer_count -= root.pointer_count;
    return root;
}

static void resolve_roots(struct resolver *resolver)
{
    struct heap_catalog *catalog = resolver->catalog;
    size_t given = catalog->roots.count;
    size_t kept = 0;
    /* The symbols are added behind the given roots, and all are then moved up. */
    for (size_t i = 0; i < catalog->roots.count; i++) {
        struct heap_root root = catalog->roots.items[i];
        if (i >= given || root.kind != ROOT_GLOBAL || root.is_variable) {
            buffer_printf(&resolver->name, "%s", root.name != NULL ? root.name : "");
            store_name(resolver, &root.name);
            catalog->roots.items[kept++] = root;
            continue;
        }
        while (root.pointer_count > 0) {
            struct heap_root symbol = split_global(resolver, &root);
            if (!ARRAY_PUSH(&catalog->roots, symbol)) {
                memory_free(symbol.name);
                resolver->failed = true;
            }
        }
        memory_free(root.name);
    }
    catalog->roots.count = kept;
}

bool names_resolve(struct heap_catalog *catalog, const struct namer *namer, struct error *err)
{
    struct resolver resolver = {.catalog = catalog, .namer = namer};
    for (size_t i = 0; namer->add_module != NULL && i < catalog->modules.count; i++) {
        if (!namer->add_module(namer->context, &catalog->modules.items[i], err)) {
            return false;
        }
    }
    resolve_types(&resolver);
    catalog->is_demangled = namer->type != NULL;
    for (size_t i = 0; i < catalog->threads.count; i++) {
        resolve_thread(&resolver, &catalog->threads.items[i]);
    }
    resolve_roots(&resolver);
    buffer_free(&resolver.name);
    return !resolver.failed || error_no_memory(err);
}

/* A C++ template's name follows its return type, and a Rust method's may open with "<". */
static const char *qualified_name(const char *function)
{
    const char *name = function + strspn(function, "<");
    int depth = 0;
    for (const char *at = function; *at != '\0' && (depth > 0 || *at != '('); at++) {
        depth += (*at == '<') - (*at == '>');
        if (depth == 0 && text_starts_with(at, "::operator")) {
            break;
        }
        name = depth == 0 && *at == ' ' ? at + 1 : name;
    }
    return name;
}

/* Returns what follows the first of `words` that the name begins with, or NULL. */
static const char *after_any(const char *name, const char *const *words)
{
    while (*words != NULL && !text_starts_with(name, *words)) {
        words++;
    }
    return *words != NULL ? name + strlen(*words) : NULL;
}

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    return after_any(name, prefixes) != NULL;
}

/* Parameters may follow a name, or the compiler's mark of a copy, as in "xmalloc.part.0". */
static bool ends_name(const char *rest)
{
    return rest != NULL && (*rest == '\0' || strchr("(.@ ", *rest) != NULL);
}

/* A library's prefix, then the name of the C function that it stands for. */
static bool is_prefixed_allocator(const char *name)
{
    static const char *const prefixes[] = {
        "xml",    "x",          "ztry",      "z",          "g_try_",       "g_",       "ngx_p",
        "ngx_",   "os::",       "my_",       "av_",        "CRYPTO_",      "sqlite3_", "uv__",
        "ruby_x", "apr_p",      "pg_",       "je_",        "tc_",          "mi_",      "PyMem_Raw",
        "PyMem_", "_PyMem_Raw", "PyObject_", "_PyObject_", "Perl_safesys", "p",        "valkey_",
        NULL};
    static const char *const functions[] = {
        "malloc", "calloc", "realloc", "reallocarray", "zalloc", "nalloc",  "alloc",  "memalign",
        "memdup", "strdup", "strndup", "Malloc",       "Calloc", "Realloc", "Strdup", NULL};
    /* The first that fits is taken, so the longer ones come first. */
    static const char *const suffixes[] = {
        "_usable_internal", "_usable", "_extended", "0_n", "_n", "64", "0", "z", "", NULL};
    for (const char *const *prefix = prefixes; *prefix != NULL; prefix++) {
        const char *rest = text_starts_with(name, *prefix) ? name + strlen(*prefix) : "";
        for (const char *const *function = functions; *function != NULL; function++) {
            if (text_starts_with(rest, *function) &&
                ends_name(after_any(rest + strlen(*function), suffixes))) {
                return true;
            }
        }
    }
    return false;
}

bool names_is_allocator(const char *function)
{
    static const char *const families[] = {"MemoryContextAlloc",
                                           "MemoryContextStrdup",
                                           "AllocSetAlloc",
                                           "AllocSetRealloc",
                                           "g_slice_alloc",
                                           "ngx_palloc_",
                                           NULL};
    static const char *const others[] = {"repalloc",         "AllocateHeap",  "ReallocateHeap",
                                         "sqlite3MemMalloc", "sqlite3Malloc", NULL};
    const char *name = qualified_name(function);
    return is_prefixed_allocator(name) || starts_with_any(name, families) ||
           ends_name(after_any(name, others));
}

bool names_is_wrapper(const char *function)
{
    static const char *const of_c_and_cxx[] = {"std::",    "__gnu_cxx::", "strdup", "strndup",
                                               "__strdup", "__GI_",       NULL};
    static const char *const of_rust[] = {"alloc::", "core::", "hashbrown::", "__rust",
                                          "__rdl_",  "__rg_",  NULL};
    const char *name = qualified_name(function);
    /* In C++, whose names end in their parameters, "core" is anybody's namespace. */
    bool is_cxx =
        text_ends_with(name, ")") || text_ends_with(name, "const") || text_ends_with(name, "]");
    return text_starts_with(function, "operator new") || starts_with_any(name, of_c_and_cxx) ||
           (!is_cxx && starts_with_any(name, of_rust)) || names_is_allocator(function);
}
