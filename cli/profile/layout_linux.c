#include "cli/profile/layout.h"

#include <stdio.h>
#include <string.h>

#include "common/os/maps.h"
#include "common/text.h"
#include "protocol/modules.h"

static const struct mapping *only_code(const struct maps *maps, const struct heap_module *module)
{
    const struct mapping *code = NULL;
    size_t count = 0;
    for (const struct mapping *mapping = maps->list.items;
         mapping < maps->list.items + maps->list.count; mapping++) {
        if (mapping->executable && mapping->start < module->end && module->start < mapping->end) {
            code = mapping;
            count++;
        }
    }
    return count == 1 && code->inode != 0 ? code : NULL;
}

static void complete(json_t *item, const struct heap_module *module, const struct mapping *code)
{
    json_t *range = json_put_object(item, "code");
    json_put_address(range, "start", code->start);
    json_put_address(range, "end", code->end);
    json_put_address(range, "file_offset", code->offset);
    /* The loader knows it only as the descriptor that it was loaded from. */
    if (text_starts_with(module->path, "/proc/") && strstr(code->path, "memfd:libhpcmd") != NULL) {
        json_put_text(item, "path", code->path);
    }
}

void layout_complete_modules(json_t *result, const struct process *process)
{
    char folder[64];
    snprintf(folder, sizeof folder, "/proc/%d/task/%d", process->pid, process->live_tid);
    struct maps maps = {0};
    struct error ignored;
    struct heap_module module;
    bool known = maps_read(&maps, folder, "maps", &ignored) && maps.list.count > 0 &&
                 process_is_alive(process);
    for (size_t i = 0; known && modules_get(result, i, &module); i++) {
        const struct mapping *code = only_code(&maps, &module);
        if (code != NULL) {
            complete(json_array_get(json_object_get(result, "modules"), i), &module, code);
        }
    }
    maps_free(&maps);
}
