/* Walks a module's DWARF once, and notes where its variables, functions and structs are. Few
 * programs have the accelerator tables that would spare us this. */
#include <stdlib.h>
#include <string.h>

#include "cli/types/dwarf_linux.h"

enum {
    MAX_NESTING = 64
};

struct walk {
    struct dwarf_index *index;
    bool failed;
};

uint64_t dwarf_hash(uint64_t hash, const char *text, const char *stops)
{
    for (size_t i = 0, length = strcspn(text, stops); i < length; i++) {
        hash = (hash ^ (uint8_t)text[i]) * UINT64_C(0x100000001b3);
    }
    return hash != 0 ? hash : 1;
}

uint64_t dwarf_hash_name(const char *name)
{
    return dwarf_hash(1, name, "<");
}

bool dwarf_entry(const struct dwarf_module *module, uint64_t entry, Dwarf_Die *die)
{
    return dwarf_die_addr_die(module->own.dwarf, (void *)entry, die) != NULL;
}

bool dwarf_is_struct(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool dwarf_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result)
{
    Dwarf_Attribute found;
    return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), result) != NULL;
}

uint64_t dwarf_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) == 0 ? number
                                                                                       : otherwise;
}

bool dwarf_member_offset(Dwarf_Die *member, uint64_t *offset)
{
    int tag = dwarf_tag(member);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
        dwarf_hasattr(member, DW_AT_declaration) || dwarf_hasattr(member, DW_AT_bit_size)) {
        return false;
    }
    Dwarf_Attribute location;
    Dwarf_Word number = 0;
    bool is_known = dwarf_attr(member, DW_AT_data_member_location, &location) == NULL ||
                    dwarf_formudata(&location, &number) == 0;
    *offset = number;
    return is_known;
}

/* The value of an operation that is a constant or an address. */
static bool read_constant(Dwarf_Attribute *location, Dwarf_Op *operation, uint64_t *value)
{
    Dwarf_Attribute indexed;
    switch (operation->atom) {
    case DW_OP_addr:
    case DW_OP_const4u:
    case DW_OP_const8u:
    case DW_OP_constu:
        *value = operation->number;
        return true;
    case DW_OP_addrx:
        return dwarf_getlocation_attr(location, operation, &indexed) == 0 &&
               dwarf_formaddr(&indexed, value) == 0;
    case DW_OP_constx:
        return dwarf_getlocation_attr(location, operation, &indexed) == 0 &&
               dwarf_formudata(&indexed, value) == 0;
    default:
        return false;
    }
}

/* libdw keeps each expression that it has parsed, so those of locals are told by their first byte.
 */
static bool may_be_static(Dwarf_Attribute *location)
{
    Dwarf_Block block;
    if (dwarf_formblock(location, &block) != 0 || block.length == 0) {
        return false;
    }
    uint8_t first = block.data[0];
    return first == DW_OP_addr || first == DW_OP_addrx || first == DW_OP_const4u ||
           first == DW_OP_const8u || first == DW_OP_constu || first == DW_OP_constx;
}

static void add_variable(struct walk *walk, Dwarf_Die *die)
{
    Dwarf_Attribute location;
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    struct keyed_entry variable = {.entry = (uintptr_t)die->addr};
    if (dwarf_attr(die, DW_AT_location, &location) == NULL || !may_be_static(&location) ||
        dwarf_getlocation(&location, &operations, &count) != 0 || count == 0 ||
        !read_constant(&location, operations, &variable.key)) {
        return;
    }
    if (count == 2 && (operations[1].atom == DW_OP_form_tls_address ||
                       operations[1].atom == DW_OP_GNU_push_tls_address)) {
        walk->failed |= !ARRAY_PUSH(&walk->index->thread_locals, variable);
        return;
    }
    /* LLVM merges small globals into one. */
    bool is_merged = count == 2 && operations[1].atom == DW_OP_plus_uconst;
    /* The linker leaves what it dropped at address 0. */
    if ((count == 1 || is_merged) && variable.key != 0) {
        variable.key += is_merged ? operations[1].number : 0;
        walk->failed |= !ARRAY_PUSH(&walk->index->globals, variable);
    }
}

static void add_function(struct walk *walk, Dwarf_Die *die)
{
    Dwarf_Addr base = 0;
    struct function_range range = {.entry = (uintptr_t)die->addr};
    for (ptrdiff_t next = 0;
         (next = dwarf_ranges(die, next, &base, &range.start, &range.end)) > 0;) {
        if (range.start > 1 && range.start < range.end) {
            walk->failed |= !ARRAY_PUSH(&walk->index->functions, range);
        }
    }
}

static void add_scope(struct walk *walk, Dwarf_Die *die, int tag, uint64_t parent)
{
    uint64_t entry = (uintptr_t)die->addr;
    if (parent != 0) {
        walk->failed |= !ARRAY_PUSH(&walk->index->scopes, (struct scope){entry, parent});
    }
    const char *name =
        tag != DW_TAG_namespace && dwarf_hasattr(die, DW_AT_byte_size) ? dwarf_diename(die) : NULL;
    if (name != NULL) {
        walk->failed |=
            !ARRAY_PUSH(&walk->index->structs, (struct keyed_entry){dwarf_hash_name(name), entry});
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it */
static void walk_children(struct walk *walk, Dwarf_Die *parent, uint64_t scope, int nesting)
{
    Dwarf_Die die;
    for (int status = nesting < MAX_NESTING ? dwarf_child(parent, &die) : 1;
         status == 0 && !walk->failed; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_variable) {
            add_variable(walk, &die);
        } else if (tag == DW_TAG_namespace || dwarf_is_struct(tag)) {
            add_scope(walk, &die, tag, scope);
            walk_children(walk, &die, (uintptr_t)die.addr, nesting + 1);
        } else if (tag == DW_TAG_subprogram && !dwarf_hasattr(&die, DW_AT_declaration)) {
            add_function(walk, &die);
            walk_children(walk, &die, 0, nesting + 1);
        } else if (tag == DW_TAG_lexical_block) {
            walk_children(walk, &die, 0, nesting + 1);
        }
    }
}

static void walk_units(struct walk *walk, Dwarf *dwarf)
{
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
        if (unit.addr != NULL) {
            walk_children(walk, &unit, 0, 0);
        }
    }
}

static void sort(void *items, size_t count, size_t item_size)
{
    if (count > 0) {
        qsort(items, count, item_size, array_compare_keys);
    }
}

bool dwarf_index_build(struct dwarf_module *module)
{
    struct dwarf_index *index = &module->index;
    struct walk walk = {.index = index};
    walk_units(&walk, module->own.dwarf);
    walk_units(&walk, module->shared.dwarf);
    sort(index->scopes.items, index->scopes.count, sizeof(struct scope));
    sort(index->structs.items, index->structs.count, sizeof(struct keyed_entry));
    sort(index->globals.items, index->globals.count, sizeof(struct keyed_entry));
    sort(index->thread_locals.items, index->thread_locals.count, sizeof(struct keyed_entry));
    sort(index->functions.items, index->functions.count, sizeof(struct function_range));
    return !walk.failed;
}

void dwarf_index_free(struct dwarf_index *index)
{
    ARRAY_FREE(&index->scopes);
    ARRAY_FREE(&index->structs);
    ARRAY_FREE(&index->globals);
    ARRAY_FREE(&index->thread_locals);
    ARRAY_FREE(&index->functions);
    ARRAY_FREE(&index->embedders);
}
