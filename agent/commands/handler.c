#include "agent/commands/handler.h"

#include "agent/allocators/allocator.h"

void handler_put_allocator(json_t *result)
{
    const struct allocator *allocator = allocator_active();
    json_t *object = json_put_object(result, "allocator");
    json_put_text(object, "name", allocator->name);
    if (allocator->version != NULL) {
        json_put_text(object, "version", allocator->version());
    }
}
