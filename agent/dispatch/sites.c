#include "agent/dispatch/sites.h"

#include <string.h>

#include "agent/track/code_table.h"
#include "agent/track/linked_heaps.h"
#include "agent/track/profiler.h"
#include "agent/track/runtime_names.h"
#include "agent/track/runtimes.h"
#include "common/os/maps.h"
#include "common/os/proc.h"
#include "common/text.h"
#include "protocol/modules.h"
#include "protocol/runtime_frame.h"

void sites_put_stack(struct site_writer *writer, json_t *object, const struct site *site)
{
    writer->frames = writer->frames != NULL ? writer->frames : json_array();
    json_put_flag(object, "complete", site->complete);
    json_t *frames = json_put_array(object, "frames");
    for (size_t i = 0; i < site->depth; i++) {
        uint64_t *position = id_map_slot(&writer->positions, site->frames[i]);
        if (position != NULL && *position == 0) {
            json_put_address(json_push_object(writer->frames), "address", site->frames[i]);
            *position = json_array_size(writer->frames);
        }
        json_array_append(frames,
                          position != NULL ? json_array_get(writer->frames, *position - 1) : NULL);
    }
}

/* Each is named once, since a name in every site would make the reply many times as large. */
static void put_runtime_frames(const struct site_writer *writer, json_t *result)
{
    for (size_t i = 0; i < json_array_size(writer->frames); i++) {
        uint64_t address = json_get_address(json_array_get(writer->frames, i), "address");
        const char *name = runtime_names_get(address);
        if (name != NULL) {
            json_t *frame = json_push_object_to(result, "runtime_frames");
            json_put_address(frame, "address", address);
            runtime_frame_put(frame, address, name);
        }
    }
}

void sites_finish(struct site_writer *writer, json_t *result)
{
    put_runtime_frames(writer, result);
    struct maps maps = {0};
    struct heap_module module;
    for (size_t i = 0; code_table_get(i, &module); i++) {
        /* The loader keeps a library's name as it was given. */
        struct error ignored;
        bool is_relative = module.path[0] != '/' &&
                           (maps.list.count > 0 || maps_read(&maps, PROC_SELF, "maps", &ignored));
        const struct mapping *mapping =
            is_relative ? maps_find(&maps, module.start & CODE_ADDRESS_BITS) : NULL;
        if (mapping != NULL &&
            strcmp(text_base_name(mapping->path), text_base_name(module.path)) == 0) {
            module.path = (char *)mapping->path;
        }
        modules_put(result, &module);
    }
    maps_free(&maps);
    id_map_free(&writer->positions);
    json_decref(writer->frames);
}

void sites_put_settings(json_t *result)
{
    runtimes_put_notes(result);
    if (runtime_names_are_full()) {
        json_put_note(result, "the table of Python's and Java's frames is full, so those that came "
                              "later are [unnamed]; a new profile starts with an empty one");
    }
    json_put_figure(result, "interval_bytes", sampler_state()->options.interval);
    linked_heaps_describe(result);
    if (profiler_gaps().refused_slots) {
        json_put_note(result, "some of the process's import tables could not be changed, so calls "
                              "through those bypass the hooks");
    }
}
