/* A loaded module's dynamic section, read without dlsym(). That would call malloc() on a miss, and
 * answers with a program's own stub for a function whose address the program takes.
 */
#pragma once

#include <link.h>

#include "agent/host/peek.h"

struct dynamic {
    const struct dl_phdr_info *module;
    struct range extent;
    uint64_t values[DT_NUM];
    uint64_t gnu_hash;
};

struct range dynamic_extent(const struct dl_phdr_info *module);
struct dynamic dynamic_read(const struct dl_phdr_info *module);
/* The table that one of `values` points to, or NULL. */
void *dynamic_table(const struct dynamic *tables, uint64_t value);
const char *dynamic_name(const struct dynamic *tables, size_t index);
/* The symbols that can have this name: one chain of the GNU hash table, or all of the old one. */
struct range dynamic_candidates(const struct dynamic *tables, const char *name);
/* NULL unless the module defines it. */
const ElfW(Sym) * dynamic_find(const struct dynamic *tables, const char *name);
bool dynamic_imports(const struct dynamic *tables, const char *name);
