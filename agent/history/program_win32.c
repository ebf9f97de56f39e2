#include "agent/history/program.h"

#include <uv.h>

#include "common/text.h"

void program_put_name(json_t *result)
{
    char path[4096];
    size_t size = sizeof path;
    if (uv_exepath(path, &size) == 0) {
        json_put_text(result, "process", text_base_name(path));
    }
}
