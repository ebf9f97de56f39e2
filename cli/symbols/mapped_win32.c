/* The list serves to look for types, and on Windows hpcmd reads none. */
#include "cli/symbols/mapped.h"

void mapped_add_modules(const struct process *process, struct heap_catalog *catalog)
{
    (void)process;
    (void)catalog;
}
