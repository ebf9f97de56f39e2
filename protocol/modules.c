#include "protocol/modules.h"

#include <string.h>

void modules_put(json_t *result, const struct heap_module *module)
{
    json_t *item = json_push_object_to(result, "modules");
    json_put_address(item, "start", module->start);
    json_put_address(item, "end", module->end);
    json_put_address(item, "bias", module->bias);
    json_put_text(item, "path", module->path);
    if (module->build_id[0] != '\0') {
        json_put_text(item, "build_id", module->build_id);
    }
}

bool modules_get(const json_t *result, size_t index, struct heap_module *module)
{
    const json_t *item = json_array_get(json_object_get(result, "modules"), index);
    *module =
        (struct heap_module){json_get_address(item, "start"), json_get_address(item, "end"),
                             json_get_address(item, "bias"), (char *)json_get_text(item, "path"),
                             (char *)json_get_text(item, "build_id")};
    size_t digits = strspn(module->build_id, "0123456789abcdef");
    return module->start < module->end && digits <= HEAP_BUILD_ID_DIGITS &&
           module->build_id[digits] == '\0';
}
