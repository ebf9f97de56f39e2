/* The modules that stacks have passed through, kept after they are unloaded.
 *
 * Where a later module takes an earlier one's addresses, it gets an alias: a number in the bits
 * above any real address, which its frames and its entry here both carry.
 */
#pragma once

#include "common/heap/catalog.h"
#include SYSTEM_TYPES

enum {
    CODE_ALIAS_SHIFT = 48,
    CODE_ALIASES = 64
};

/* The bits of a frame that are its real address. */
#define CODE_ADDRESS_BITS ((UINT64_C(1) << CODE_ALIAS_SHIFT) - 1)

bool code_table_open(void);
void code_table_close(void);

/* These two run on one thread at a time, which may be in a hook. The first gives the module that
 * holds `pc`, or false. It needs little stack, and may wait for the loader's lock. */
bool code_table_locate(uint64_t pc, struct dl_phdr_info *module);
/* False while that would wait for a thread that keeps the loader's lock. A hook asks this first. */
bool code_table_can_locate(void);
/* Returns the module's alias. */
unsigned code_table_record(const struct dl_phdr_info *module);

/* Any thread, after a library was unloaded. */
void code_table_note_unload(void);

/* Any thread. False past the last. The strings last until code_table_close(). */
bool code_table_get(size_t index, struct heap_module *module);
