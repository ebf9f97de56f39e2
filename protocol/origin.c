#include "protocol/origin.h"

json_t *origin_add(json_t *entry, const struct heap_type *type, uint64_t blocks, uint64_t bytes)
{
    json_t *site = json_push_object_to(entry, "sites");
    json_put_figure(site, "blocks", blocks);
    json_put_figure(site, "bytes", bytes);
    json_t *frames = json_put_array(site, "frames");
    for (size_t i = 0; i < type->frames.count; i++) {
        json_t *frame = json_push_object(frames);
        if (type->frames.items[i].pc != 0) {
            json_put_address(frame, "address", type->frames.items[i].pc);
        }
        if (type->frames.items[i].name != NULL) {
            json_put_text(frame, "function", type->frames.items[i].name);
        }
    }
    return site;
}
