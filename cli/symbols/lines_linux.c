#include "cli/symbols/lines_linux.h"

#include <dwarf.h>

enum {
    MAX_NESTING = 128
};

struct chain {
    Dwarf_Die functions[LINES_MAX_DEPTH]; /* outermost first */
    size_t count;
};

/* libdw's own lookup needs .debug_aranges, which clang does not write. */
static void read_units(struct lines *lines, Dwarf *dwarf)
{
    Dwarf_Die unit;
    for (Dwarf_CU *at = NULL; dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
        Dwarf_Addr base = 0;
        Dwarf_Addr start = 0;
        Dwarf_Addr end = 0;
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;) {
            /* The linker leaves the functions that it dropped at address 0. */
            if (start > 1 && start < end &&
                !ARRAY_PUSH(&lines->units, (struct unit_range){start, end, unit})) {
                break;
            }
        }
    }
    ARRAY_SORT(&lines->units, array_compare_keys);
    lines->is_read = true;
}

/* dwarf_getscopes() does not look inside namespaces, where Rust and clang put their functions. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it */
static bool descend(Dwarf_Die *parent, uint64_t address, struct chain *chain, int nesting)
{
    Dwarf_Die child;
    for (int status = nesting < MAX_NESTING ? dwarf_child(parent, &child) : 1; status == 0;
         status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        if ((is_function || tag == DW_TAG_lexical_block) && dwarf_haspc(&child, address) > 0) {
            if (is_function && chain->count < LINES_MAX_DEPTH) {
                chain->functions[chain->count++] = child;
            }
            descend(&child, address, chain, nesting + 1);
            return true;
        }
        if ((tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type) &&
            descend(&child, address, chain, nesting + 1)) {
            return true;
        }
    }
    return false;
}

static const char *name_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *mangled =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return mangled != NULL ? mangled : dwarf_diename(function);
}

static struct source_frame call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    Dwarf_Files *files = NULL;
    bool has_file = dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
                    dwarf_getsrcfiles(unit, &files, NULL) == 0;
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    return (struct source_frame){NULL, has_file ? dwarf_filesrc(files, file, NULL, NULL) : NULL,
                                 line};
}

size_t lines_find(struct lines *lines, Dwarf *dwarf, uint64_t address,
                  struct source_frame frames[LINES_MAX_DEPTH])
{
    if (!lines->is_read) {
        read_units(lines, dwarf);
    }
    size_t rank = ARRAY_RANK(&lines->units, address);
    if (rank == 0 || address >= lines->units.items[rank - 1].end) {
        return 0;
    }
    Dwarf_Die *unit = &lines->units.items[rank - 1].unit;
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line = 0;
    dwarf_lineno(row, &line);
    frames[0] =
        (struct source_frame){NULL, dwarf_linesrc(row, NULL, NULL), line > 0 ? (uint64_t)line : 0};
    struct chain chain = {.count = 0};
    descend(unit, address, &chain, 0);
    for (size_t i = 0; i < chain.count; i++) {
        Dwarf_Die *function = &chain.functions[chain.count - 1 - i];
        frames[i].function = name_of(function);
        if (i + 1 < chain.count) {
            frames[i + 1] = call_site(unit, function);
        }
    }
    return max_u64(chain.count, 1);
}
