/* Recognises classes, and makes the types of their instances. It follows PyTypeObject and
 * PyHeapTypeObject of Include/cpython/object.h.
 */
#include <string.h>

#include "common/allocators/probe.h"
#include "common/runtimes/python/reader.h"

enum {
    TP_NAME = 24,
    TP_BASICSIZE = 32,
    TP_ITEMSIZE = 40,
    TP_FLAGS = 168,
    TP_WEAKLISTOFFSET = 208,
    TP_MEMBERS = 240,
    TP_BASE = 256,
    TP_DICT = 264,
    TP_DICTOFFSET = 288,
    TYPE_BYTES = 400,
    CAN_BE_BASE = 1 << 10,
    IS_READY = 1 << 12,
    MAX_BASIC_BYTES = 1 << 24,
    MAX_METACLASSES = 8,
    MAX_BASES = 64,
    /* Of PyMemberDef: */
    MEMBER_BYTES = 40,
    MEMBER_KIND = 8,
    MEMBER_OFFSET = 16,
    T_OBJECT = 6,
    T_OBJECT_EX = 16,
    MAX_SLOTS = 1024,
    NO_CLASS = 1
};

#define IS_METACLASS (UINT64_C(1) << 31)

void classes_open(struct reader *reader)
{
    static const struct {
        const char *symbol;
        enum class_kind kind;
    } built_in[] = {{"PyLong_Type", KIND_NUMBER},
                    {"PyFloat_Type", KIND_NUMBER},
                    {"PyComplex_Type", KIND_NUMBER},
                    {"PyUnicode_Type", KIND_STR},
                    {"PyBytes_Type", KIND_BYTES},
                    {"PyByteArray_Type", KIND_BYTEARRAY},
                    {"PyTuple_Type", KIND_TUPLE},
                    {"PyList_Type", KIND_LIST},
                    {"PyDict_Type", KIND_DICT},
                    {"PySet_Type", KIND_SET},
                    {"PyFrozenSet_Type", KIND_SET},
                    {"_PyWeakref_RefType", KIND_WEAKREF},
                    {"_PyWeakref_ProxyType", KIND_WEAKREF},
                    {"_PyWeakref_CallableProxyType", KIND_WEAKREF},
                    {"PyType_Type", KIND_TYPE},
                    {"PyModule_Type", KIND_MODULE},
                    {"PyFunction_Type", KIND_FUNCTION},
                    {"PyCode_Type", KIND_CODE},
                    {"PyFrame_Type", KIND_FRAME}};
    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        uint64_t address = python_symbol(&reader->build, built_in[i].symbol);
        uint64_t *kind = address != 0 ? id_map_slot(&reader->kinds, address) : NULL;
        if (kind != NULL) {
            *kind = built_in[i].kind;
        }
    }
    reader->type_class = python_symbol(&reader->build, "PyType_Type");
    reader->str_class = python_symbol(&reader->build, "PyUnicode_Type");
}

static bool can_read_class(const struct reader *reader, uint64_t address)
{
    return address % WORD == 0 && probe_can_read(reader->build.image, address, TYPE_BYTES);
}

static bool is_class(const struct reader *reader, uint64_t address)
{
    if (!can_read_class(reader, address) || (peek_word(address + TP_FLAGS) & IS_READY) == 0 ||
        peek_word(address + TP_BASICSIZE) - OBJECT_BYTES > MAX_BASIC_BYTES) {
        return false;
    }
    for (int i = 0; i < MAX_METACLASSES; i++) {
        address = peek_word(address + OB_TYPE);
        if (address == reader->type_class) {
            return true;
        }
        if (!can_read_class(reader, address) ||
            (peek_word(address + TP_FLAGS) & IS_METACLASS) == 0) {
            return false;
        }
    }
    return false;
}

/* 0 after the last. */
static uint64_t base_of(const struct reader *reader, uint64_t address)
{
    uint64_t base = peek_word(address + TP_BASE);
    return can_read_class(reader, base) ? base : 0;
}

/* The class is known by its name, since its module exports no symbol for it. */
static bool is_deque(const struct reader *reader, uint64_t address)
{
    static const char name[] = "collections.deque";
    uint64_t text = peek_word(address + TP_NAME);
    return probe_has_memory(reader->build.image, text, sizeof name, PROBE_PRIVATE) &&
           memcmp(peek_view(text, sizeof name), name, sizeof name) == 0;
}

static void find_kind(const struct reader *reader, struct class *class)
{
    uint64_t base = class->address;
    for (int i = 0; i < MAX_BASES && base != 0; i++, base = base_of(reader, base)) {
        class->kind =
            is_deque(reader, base) ? KIND_DEQUE : (enum class_kind)id_map_get(&reader->kinds, base);
        if (class->kind != KIND_OTHER) {
            /* Only a damaged class is smaller than its base. */
            bool fits = class->basic_bytes >= peek_word(base + TP_BASICSIZE);
            class->kind = fits ? class->kind : KIND_OTHER;
            class->is_built_in = fits && i == 0;
            return;
        }
    }
}

static uint64_t offset_within(const struct class *class, uint64_t member)
{
    uint64_t offset = peek_word(class->address + member);
    return offset >= OBJECT_BYTES && offset <= class->basic_bytes - WORD && offset % WORD == 0
               ? offset
               : 0;
}

static void read_class(const struct reader *reader, struct class *class, uint64_t address)
{
    const struct python_build *build = &reader->build;
    uint64_t unknown = (build->minor < 13 ? HAS_INLINE_VALUES : 0) |
                       (build->minor < 12 ? HAS_MANAGED_WEAKREF : 0) |
                       (build->minor < 11 ? HAS_MANAGED_DICT : 0);
    *class = (struct class){.address = address,
                            .flags = peek_word(address + TP_FLAGS) & ~unknown,
                            .basic_bytes = peek_word(address + TP_BASICSIZE),
                            .item_bytes = peek_word(address + TP_ITEMSIZE)};
    class->dict_offset = offset_within(class, TP_DICTOFFSET);
    class->weak_offset = offset_within(class, TP_WEAKLISTOFFSET);
    bool has_preheader = (class->flags & (HAS_MANAGED_DICT | HAS_MANAGED_WEAKREF)) != 0;
    class->header_bytes = (uint8_t)(((class->flags & HAS_GC) != 0 ? LAYOUT_LINKS_BYTES : 0) +
                                    (has_preheader ? 2 * WORD : 0));
    if ((class->flags & IS_HEAP_TYPE) != 0) {
        class->shared_keys = python_word(build, address + build->offsets->ht_qualname + WORD);
    }
    find_kind(reader, class);
    /* A struct sequence is a tuple that has more items than it counts. */
    bool is_counted = class->kind == KIND_TUPLE
                          ? (class->flags & CAN_BE_BASE) != 0
                          : class->kind != KIND_OTHER && class->kind != KIND_FRAME;
    class->is_open = class->item_bytes != 0 && (!is_counted || class->basic_bytes < OB_SIZE + WORD);
}

/* This reads nothing of the process, and keeps most words out of the table of answers. */
static bool may_be_class(struct reader *reader, uint64_t address)
{
    struct block_index *index = &reader->heap->index;
    struct block_ref block;
    if (!index_find(index, address, &block)) {
        return image_find_module(reader->build.image, address) != NULL;
    }
    return address - block.address <= UINT64_C(4) * WORD && index_size(index, block) >= TYPE_BYTES;
}

struct class *classes_find(struct reader *reader, uint64_t address)
{
    uint64_t number = id_map_get(&reader->class_numbers, address);
    if (number != 0 || address == 0 || !may_be_class(reader, address)) {
        return number > NO_CLASS ? reader->classes.items[number - 2] : NULL;
    }
    uint64_t *slot = id_map_slot(&reader->class_numbers, address);
    if (slot == NULL) {
        reader->layouts->failed = true;
        return NULL;
    }
    *slot = NO_CLASS;
    if (!is_class(reader, address)) {
        return NULL;
    }
    struct class *class = memory_alloc(sizeof *class);
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): it is an array of pointers */
    if (class == NULL || !ARRAY_PUSH(&reader->classes, class)) {
        memory_free(class);
        reader->layouts->failed = true;
        return NULL;
    }
    *slot = reader->classes.count + 1;
    read_class(reader, class, address);
    return class;
}

struct class *classes_of(struct reader *reader, uint64_t object)
{
    return object != 0 ? classes_find(reader, python_word(&reader->build, object + OB_TYPE)) : NULL;
}

/* As repr() of the class has it. */
static char *name_of(struct reader *reader, const struct class *class)
{
    const struct python_build *build = &reader->build;
    const char *module = NULL;
    const char *name = NULL;
    if ((class->flags & IS_HEAP_TYPE) != 0) {
        module = strings_text(reader,
                              dicts_get(reader, peek_word(class->address + TP_DICT), "__module__"));
        name =
            strings_text(reader, python_word(build, class->address + build->offsets->ht_qualname));
    }
    if (module == NULL || name == NULL) {
        module = "builtins";
        name = strings_native(reader, peek_word(class->address + TP_NAME));
    }
    struct buffer text = {0};
    if (strcmp(module, "builtins") != 0) {
        buffer_printf(&text, "%s.", module);
    }
    buffer_printf(&text, "%s", name != NULL ? name : "(a class without a name)");
    char *kept = layouts_keep_text(reader->layouts, buffer_text(&text));
    buffer_free(&text);
    return kept;
}

static void add_slots(struct reader *reader, const struct class *class, uint64_t base,
                      struct heap_type *type)
{
    const struct python_build *build = &reader->build;
    uint64_t member = peek_word(base + TP_MEMBERS);
    for (; type->members.count < MAX_SLOTS && member % WORD == 0 &&
           probe_has_memory(build->image, member, MEMBER_BYTES, PROBE_PRIVATE) &&
           peek_word(member) != 0 &&
           member - peek_word(base + TP_MEMBERS) < (uint64_t)MAX_SLOTS * MEMBER_BYTES;
         member += MEMBER_BYTES) {
        uint32_t kind = peek_int(member + MEMBER_KIND);
        uint64_t offset = peek_word(member + MEMBER_OFFSET);
        const char *name = (kind == T_OBJECT || kind == T_OBJECT_EX) && offset < class->basic_bytes
                               ? strings_native(reader, peek_word(member))
                               : NULL;
        if (name != NULL && strncmp(name, "__", 2) != 0) {
            READER_PUSH(reader, &type->members,
                        (struct heap_member){class->header_bytes + offset, (char *)name});
        }
    }
}

uint32_t classes_add_type(struct reader *reader, struct heap_type type)
{
    struct layouts *layouts = reader->layouts;
    type.traits |= TRAIT_OF_RUNTIME | (reader->has_pools ? TRAIT_POOLED : 0U);
    ARRAY_SORT(&type.members, array_compare_keys);
    if (!ARRAY_PUSH(&layouts->types, type)) {
        ARRAY_FREE(&type.members);
        layouts->failed = true;
        return 0;
    }
    return (uint32_t)(layouts->types.count - 1);
}

uint32_t classes_type(struct reader *reader, struct class *class)
{
    if (class->type != 0) {
        return class->type;
    }
    struct heap_type type = {.name = name_of(reader, class)};
    type.traits |= class->kind == KIND_TUPLE || class->kind == KIND_SET ? TRAIT_ELEMENTS : 0;
    type.traits |= class->kind == KIND_BYTES && class->is_built_in ? TRAIT_DATA : 0;
    type.traits |= class->is_open ? TRAIT_STALE : 0;
    uint64_t base = class->address;
    for (int i = 0; i < MAX_BASES && base != 0 && (peek_word(base + TP_FLAGS) & IS_HEAP_TYPE) != 0;
         i++, base = base_of(reader, base)) {
        add_slots(reader, class, base, &type);
    }
    if ((class->flags & HAS_INLINE_VALUES) != 0) {
        class->inline_values = dicts_add_shared_members(
            reader, class->shared_keys, class->header_bytes + class->basic_bytes + WORD, &type);
    }
    /* The instances' pointers to it do not count, or every class would seem to be shared. */
    READER_PUSH(reader, &reader->layouts->held, class->address);
    class->type = classes_add_type(reader, type);
    return class->type;
}
