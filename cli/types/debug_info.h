/* The variables and types of a process, from the debug information of its modules.
 *
 * The C library, the loader, the allocators and the agent are left out: a user's bug is not in
 * their variables, and their debug files would be read for every process.
 */
#pragma once

#include <sys/types.h>

#include "cli/types/type.h"
#include "common/buffer.h"
#include "common/heap/catalog.h"

/* A variable, or the part of one that an optimizer has kept in one place. */
struct variable {
    uint64_t address; /* of the part; in a register, its value */
    uint64_t size;    /* of the part */
    uint64_t offset;  /* of the part in the variable */
    bool is_in_register;
    const char *name;
    const char *function; /* of a local variable; else NULL */
    struct type *type;
};

typedef void variable_visitor(void *context, const struct variable *variable);

struct debug_info;

/* Whether the module is one of those that are left out. */
bool debug_info_skips(const struct heap_module *module);
/* Whether the module has debug information, in its own file or in another. */
bool debug_info_exists(pid_t pid, const struct heap_module *module);

/* Files are read when they are first needed. NULL if no module has any, or there is no memory. Why
 * a module's was not read goes to `notes`, a line each, which must last. */
struct debug_info *debug_info_open(pid_t pid, const struct heap_catalog *catalog,
                                   struct buffer *notes);
/* Takes NULL too. */
void debug_info_close(struct debug_info *info);
struct type_set *debug_info_types(struct debug_info *info);
/* Reads the type's members and template arguments. Call containers_load() instead. */
void debug_info_load(struct debug_info *info, struct type *type);

/* Each of these finds the variable that covers the address. */
bool debug_info_find_global(struct debug_info *info, uint64_t address, struct variable *variable);
bool debug_info_find_thread_local(struct debug_info *info, const struct heap_thread *thread,
                                  uint64_t address, struct variable *variable);
/* Visits the frame's variables whose place is known, those of the outermost function first. */
void debug_info_visit_locals(struct debug_info *info, const struct heap_thread *thread,
                             uint32_t frame, variable_visitor *visit, void *context);

/* The class with this demangled name. NULL if there is none, or several differ. */
struct type *debug_info_find_class(struct debug_info *info, const char *name);
/* Counts the structs of `min_bytes` to `max_bytes` that have a member of the type `inner` at
 * `offset`, but only up to two. `found` gets the first. */
unsigned debug_info_find_embedders(struct debug_info *info, const struct type *inner,
                                   uint64_t offset, uint64_t min_bytes, uint64_t max_bytes,
                                   struct type **found);
