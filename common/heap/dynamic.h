/* A loaded module's dynamic section, read without dlsym(). That would call malloc() on a miss, and
 * answers with a program's own stub for a function whose address the program takes. Damaged tables
 * lead to no read outside the module.
 */
#pragma once

#include <link.h>

#include "common/heap/peek.h"

struct dynamic {
    const struct dl_phdr_info *module;
    uint64_t bias;
    struct range extent;
    uint64_t values[DT_NUM];
    uint64_t gnu_hash;
};

struct range dynamic_extent(const struct dl_phdr_info *module);
struct dynamic dynamic_read(const struct dl_phdr_info *module);
/* The address of the table that one of `values` points to, or 0. */
uint64_t dynamic_table(const struct dynamic *tables, uint64_t value);
/* Copies from the module; what lies outside it gives zeros, and false. */
bool dynamic_copy(const struct dynamic *tables, void *out, uint64_t address, size_t size);
/* The address of a symbol's name. */
uint64_t dynamic_name(const struct dynamic *tables, size_t index);
/* The symbols that can have this name: one chain of the GNU hash table, or all of the old one. */
struct range dynamic_candidates(const struct dynamic *tables, const char *name);
/* The address of the symbol's entry, or 0 unless the module defines it. */
uint64_t dynamic_find(const struct dynamic *tables, const char *name);
bool dynamic_imports(const struct dynamic *tables, const char *name);
