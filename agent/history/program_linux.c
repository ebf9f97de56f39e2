#include "agent/history/program.h"

#include <sys/auxv.h>

#include "common/heap/peek.h"
#include "common/text.h"

/* Not /proc/self/exe, which is a script's interpreter or a link's target: redis-server would be
 * redis-check-rdb. Nor argv[0] or the thread's name, which programs rewrite. */
void program_put_name(json_t *result)
{
    const char *path = peek_pointer(getauxval(AT_EXECFN));
    if (path != NULL) {
        json_put_text(result, "process", text_base_name(path));
    }
}
