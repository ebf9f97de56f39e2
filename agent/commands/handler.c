#include "agent/commands/handler.h"

#include "agent/allocators/allocator.h"
#include "protocol/modules.h"

static void put_name(json_t *result, const struct allocator *allocator)
{
    json_t *object = json_put_object(result, "allocator");
    json_put_text(object, "name", allocator->name);
    if (allocator->version != NULL) {
        json_put_text(object, "version", allocator->version());
    }
}

void handler_put_allocator(json_t *result)
{
    put_name(result, allocator_active());
}

json_t *handler_add_other_allocator(json_t *result, const struct allocator *allocator)
{
    json_t *part = json_push_object_to(result, "other_allocators");
    put_name(part, allocator);
    return part;
}

void handler_put_modules(json_t *result, const struct image *image)
{
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        modules_put(result,
                    &(struct heap_module){module->range.start, module->range.end, module->bias,
                                          (char *)module->path, (char *)module->build_id});
    }
}
