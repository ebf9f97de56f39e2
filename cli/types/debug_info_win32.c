/* No debug information is read here, so no `struct debug_info` ever exists. */
#include "cli/types/debug_info.h"

bool debug_info_exists(pid_t pid, const struct heap_module *module)
{
    (void)pid;
    (void)module;
    return false;
}

struct debug_info *debug_info_open(pid_t pid, const struct heap_catalog *catalog,
                                   struct buffer *notes)
{
    (void)pid;
    (void)catalog;
    (void)notes;
    return NULL;
}

void debug_info_close(struct debug_info *info)
{
    (void)info;
}

struct type_set *debug_info_types(struct debug_info *info)
{
    (void)info;
    return NULL;
}

void debug_info_load(struct debug_info *info, struct type *type)
{
    (void)info;
    (void)type;
}

bool debug_info_find_global(struct debug_info *info, uint64_t address, struct variable *variable)
{
    (void)info;
    (void)address;
    (void)variable;
    return false;
}

bool debug_info_find_thread_local(struct debug_info *info, const struct heap_thread *thread,
                                  uint64_t address, struct variable *variable)
{
    (void)thread;
    return debug_info_find_global(info, address, variable);
}

void debug_info_visit_locals(struct debug_info *info, const struct heap_thread *thread,
                             uint32_t frame, variable_visitor *visit, void *context)
{
    (void)info;
    (void)thread;
    (void)frame;
    (void)visit;
    (void)context;
}

struct type *debug_info_find_class(struct debug_info *info, const char *name)
{
    (void)info;
    (void)name;
    return NULL;
}

unsigned debug_info_find_embedders(struct debug_info *info, const struct type *inner,
                                   uint64_t offset, uint64_t min_bytes, uint64_t max_bytes,
                                   struct type **found)
{
    (void)info;
    (void)inner;
    (void)offset;
    (void)min_bytes;
    (void)max_bytes;
    (void)found;
    return 0;
}
