/* Turns DWARF's entries into types. Every unit repeats the types that it uses, so a struct is known
 * by its full name, its size, and the names and places of its members. */
#include <inttypes.h>
#include <string.h>

#include "cli/types/dwarf_linux.h"
#include "cli/types/spelling.h"
#include "common/text.h"

enum {
    MAX_DIMENSIONS = 8
};

struct reading {
    struct debug_info *info;
    struct dwarf_module *module;
    enum language language;
    int nesting;
};

static struct type *read_type(struct reading reading, Dwarf_Die *die, const char *alias);

enum language dwarf_unit_language(Dwarf_Die *die)
{
    Dwarf_Die unit;
    switch (dwarf_diecu(die, &unit, NULL, NULL) != NULL ? dwarf_srclang(&unit) : DW_LANG_C) {
    case DW_LANG_Rust:
        return LANGUAGE_RUST;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
        return LANGUAGE_CXX;
    default:
        return LANGUAGE_C;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): read_type() bounds it */
static struct type *read_inner(struct reading reading, Dwarf_Die *die, const char *alias)
{
    Dwarf_Die inner;
    return dwarf_follow(die, DW_AT_type, &inner) ? read_type(reading, &inner, alias) : NULL;
}

static struct type *read_scalar(struct reading reading, Dwarf_Die *die, const char *alias)
{
    const char *raw = dwarf_diename(die);
    struct buffer name = {0};
    struct buffer key = {0};
    const char *fallback = alias != NULL ? alias : "int";
    spelling_append(&name, raw != NULL ? raw : fallback, reading.language);
    struct type model = {.kind = TYPE_SCALAR,
                         .language = reading.language,
                         .name = (char *)buffer_text(&name),
                         .size = dwarf_number(die, DW_AT_byte_size, 0),
                         .is_loaded = true};
    buffer_printf(&key, "=%" PRIu64 " %s", model.size, model.name);
    struct type *type = type_intern(&reading.info->types, buffer_text(&key), &model);
    buffer_free(&name);
    buffer_free(&key);
    return type;
}

static uint64_t hash_members(Dwarf_Die *die)
{
    uint64_t hash = 1;
    uint64_t offset = 0;
    Dwarf_Die child;
    for (int status = dwarf_child(die, &child); status == 0;
         status = dwarf_siblingof(&child, &child)) {
        const char *name = dwarf_member_offset(&child, &offset) ? dwarf_diename(&child) : NULL;
        /* Each compiler has its own name for the pointer to the vtable. */
        if (name != NULL && !text_starts_with(name, "_vptr")) {
            hash = dwarf_hash(hash + offset, name, "");
        }
    }
    return hash;
}

static void append_struct_name(struct reading reading, Dwarf_Die *die, const char *full,
                               const char *alias, struct buffer *name)
{
    const char *word = dwarf_tag(die) == DW_TAG_union_type ? "union" : "struct";
    if (dwarf_diename(die) == NULL && alias != NULL) {
        buffer_printf(name, "%s", alias);
        return;
    }
    if (dwarf_diename(die) == NULL) {
        buffer_printf(name, "unnamed %s", word);
        return;
    }
    if (reading.language == LANGUAGE_C) {
        buffer_printf(name, "%s ", word);
    }
    spelling_append(name, full, reading.language);
}

/* clang leaves std::string to the library's own debug information, which few have. */
static uint64_t size_of_declared(const char *full)
{
    if (text_starts_with(full, "std::__cxx11::basic_string<") && text_ends_with(full, ">")) {
        return LIBSTDCXX_STRING_BYTES;
    }
    return text_starts_with(full, "std::__1::basic_string<") && text_ends_with(full, ">")
               ? LIBCXX_STRING_BYTES
               : 0;
}

static struct type *read_struct(struct reading reading, Dwarf_Die *die, const char *alias)
{
    bool is_defined = dwarf_hasattr(die, DW_AT_byte_size);
    struct type *type =
        is_defined ? NULL
                   : dwarf_find_definition(reading.info, reading.module, die, reading.language);
    if (type != NULL) {
        return type;
    }
    struct buffer full = {0};
    struct buffer family = {0};
    struct buffer name = {0};
    dwarf_append_full_name(reading.module, die, &full, &family);
    append_struct_name(reading, die, buffer_text(&full), alias, &name);
    struct type model = {
        .kind = dwarf_tag(die) == DW_TAG_union_type ? TYPE_UNION : TYPE_STRUCT,
        .language = reading.language,
        .name = (char *)buffer_text(&name),
        .family = (char *)buffer_text(&family),
        .size = dwarf_number(die, DW_AT_byte_size, size_of_declared(buffer_text(&full))),
        .file = reading.module,
        .entry = die->addr};
    buffer_printf(&full, " %" PRIu64 " %" PRIx64 " %s", model.size, hash_members(die),
                  dwarf_diename(die) == NULL ? model.name : "");
    /* An unnamed struct inside another has nothing to be told from its like by. */
    if (dwarf_diename(die) == NULL && alias == NULL) {
        buffer_printf(&full, " %p", die->addr);
    }
    reading.info->types.failed |= full.failed || family.failed || name.failed;
    type = type_intern(&reading.info->types, buffer_text(&full), &model);
    buffer_free(&full);
    buffer_free(&family);
    buffer_free(&name);
    return type;
}

/* NOLINTNEXTLINE(misc-no-recursion): read_type() bounds it */
static struct type *read_array(struct reading reading, Dwarf_Die *die)
{
    uint64_t counts[MAX_DIMENSIONS];
    size_t dimensions = 0;
    Dwarf_Die range;
    for (int status = dwarf_child(die, &range); status == 0 && dimensions < MAX_DIMENSIONS;
         status = dwarf_siblingof(&range, &range)) {
        counts[dimensions++] = dwarf_number(
            &range, DW_AT_count, dwarf_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
    }
    struct type *type = read_inner(reading, die, NULL);
    while (dimensions > 0) {
        type = type_array_of(&reading.info->types, type, counts[--dimensions]);
    }
    return type;
}

static enum hold hold_of(Dwarf_Die *pointer)
{
    const char *name = dwarf_diename(pointer);
    if (dwarf_tag(pointer) != DW_TAG_pointer_type || (name != NULL && name[0] == '&')) {
        return HOLD_BORROWS;
    }
    return name != NULL && text_starts_with(name, "alloc::boxed::Box<") ? HOLD_OWNS : HOLD_PLAIN;
}

/* NOLINTNEXTLINE(misc-no-recursion): read_type() bounds it */
static struct type *read_new_type(struct reading reading, Dwarf_Die *die, const char *alias)
{
    Dwarf_Die described;
    if (dwarf_hasattr(die, DW_AT_signature) && dwarf_follow(die, DW_AT_signature, &described)) {
        return read_type(reading, &described, alias);
    }
    switch (dwarf_tag(die)) {
    case DW_TAG_typedef:
        return read_inner(reading, die, dwarf_diename(die));
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return read_inner(reading, die, alias);
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return type_pointer_to(&reading.info->types, read_inner(reading, die, NULL), hold_of(die));
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        return read_scalar(reading, die, alias);
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        return read_struct(reading, die, alias);
    case DW_TAG_array_type:
        return read_array(reading, die);
    default:
        return NULL;
    }
}

/* `alias` is the typedef by which the entry was reached, if any. */
/* NOLINTNEXTLINE(misc-no-recursion): TYPE_MAX_NESTING bounds it */
static struct type *read_type(struct reading reading, Dwarf_Die *die, const char *alias)
{
    struct debug_info *info = reading.info;
    uint64_t known = id_map_get(&info->type_by_entry, (uintptr_t)die->addr);
    if (known != 0 || ++reading.nesting > TYPE_MAX_NESTING) {
        return known > 1 ? info->types.list.items[known - 2] : NULL;
    }
    struct type *type = read_new_type(reading, die, alias);
    uint64_t *slot = id_map_slot(&info->type_by_entry, (uintptr_t)die->addr);
    if (slot != NULL) {
        *slot = type != NULL ? type->number + 1 : 1;
    }
    return type;
}

struct type *dwarf_type(struct debug_info *info, struct dwarf_module *module, Dwarf_Die *die,
                        enum language language)
{
    return read_type((struct reading){info, module, language, 0}, die, NULL);
}

struct type *dwarf_type_of(struct debug_info *info, struct dwarf_module *module, Dwarf_Die *die,
                           enum language language)
{
    return read_inner((struct reading){info, module, language, 0}, die, NULL);
}

static void add_member(struct debug_info *info, struct type *type, Dwarf_Die *die)
{
    struct member member = {0};
    if (!dwarf_member_offset(die, &member.offset)) {
        return;
    }
    member.name = dwarf_diename(die);
    member.type = dwarf_type_of(info, type->file, die, type->language);
    if (member.type != NULL && !ARRAY_PUSH(&type->members, member)) {
        info->types.failed = true;
    }
}

/* Each variant of a Rust enum has one member, a struct that is laid over the whole. */
static void add_variants(struct debug_info *info, struct type *type, Dwarf_Die *part)
{
    Dwarf_Die variant;
    Dwarf_Die member;
    type->kind = TYPE_UNION;
    for (int status = dwarf_child(part, &variant); status == 0;
         status = dwarf_siblingof(&variant, &variant)) {
        if (dwarf_tag(&variant) == DW_TAG_variant && dwarf_child(&variant, &member) == 0) {
            add_member(info, type, &member);
        }
    }
}

void debug_info_load(struct debug_info *info, struct type *type)
{
    Dwarf_Die die;
    Dwarf_Die child;
    if (type->entry == NULL || !dwarf_entry(type->file, (uintptr_t)type->entry, &die)) {
        return;
    }
    size_t arguments = 0;
    for (int status = dwarf_child(&die, &child); status == 0;
         status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variant_part) {
            add_variants(info, type, &child);
        } else if (tag != DW_TAG_template_type_parameter) {
            add_member(info, type, &child);
        } else if (arguments < TYPE_MAX_ARGUMENTS && type_is_of_library(type)) {
            type->arguments[arguments++] = dwarf_type_of(info, type->file, &child, type->language);
        }
    }
    ARRAY_SORT(&type->members, array_compare_keys);
}
