#include "common/os/subject.h"

#include "agent/runtime/sandbox.h"
#include "common/os/proc.h"

struct subject subject_get(void)
{
    return (struct subject){.folder = PROC_SELF,
                            .may_move_pages = sandbox_allows(USE_MOVE_PAGES),
                            .may_mincore = sandbox_allows(USE_MINCORE),
                            .agent_code = (uintptr_t)subject_get};
}

bool subject_read_maps(struct maps *maps, const char *file, struct error *err)
{
    return maps_read(maps, PROC_SELF, file, err);
}
