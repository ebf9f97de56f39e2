/* Exports functions with the names of the agent's private libraries. Each tells if it is called. */
/* build: -rdynamic */
#include "tests/hosts/scene.h"

#define NAMESAKE(name)                                                                             \
    long name(void)                                                                                \
    {                                                                                              \
        host_say(#name " was called");                                                             \
        return 0;                                                                                  \
    }

NAMESAKE(uv_loop_init)
NAMESAKE(uv_run)
NAMESAKE(uv_write)
NAMESAKE(uv_replace_allocator)
NAMESAKE(json_object)
NAMESAKE(json_loadb)
NAMESAKE(json_delete)
NAMESAKE(json_set_alloc_funcs)

int main(void)
{
    checkpoint();
    return 0;
}
