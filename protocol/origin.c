#include "protocol/origin.h"

#include "protocol/runtime_frame.h"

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
        const char *name = type->frames.items[i].name;
        if (name != NULL && frame_language(type->frames.items[i].pc) != LANGUAGE_NATIVE) {
            runtime_frame_put(frame, type->frames.items[i].pc, name);
        } else if (name != NULL) {
            json_put_text(frame, "function", name);
        }
    }
    return site;
}
