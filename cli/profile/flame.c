/* The flame graph's page. Its data lists each frame once, and a site as its frames' indexes. */
#include "cli/profile/formats.h"
#include "cli/render/page.h"
#include "cli/symbols/stack.h"
#include "common/id_map.h"
#include "common/text.h"

static const unsigned char body[] = {
#include "cli/profile/flame.html.inc"
};
static const unsigned char style[] = {
#include "cli/profile/flame.css.inc"
};
static const unsigned char script[] = {
#include "cli/profile/flame.js.inc"
};

static bool push_frame(json_t *list, const json_t *frame)
{
    struct buffer name = {0};
    frames_append_label(frame, &name);
    const char *module = json_object_get(frame, "language") != NULL
                             ? json_get_text(frame, "language")
                             : text_base_name(json_get_text(frame, "module"));
    json_t *item = json_pack("{s:s, s:s, s:s, s:I, s:b, s:b}", "name", buffer_text(&name), "module",
                             module, "file", json_get_text(frame, "file"), "line",
                             json_integer_value(json_object_get(frame, "line")), "inlined",
                             json_get_flag(frame, "inlined"), "named",
                             json_object_get(frame, "function") != NULL);
    json_object_set(item, "path", json_object_get(frame, "path"));
    json_object_set(item, "about", json_object_get(frame, "about"));
    bool ok = json_array_append_new(list, item) == 0 && !name.failed;
    buffer_free(&name);
    return ok;
}

static bool push_site(json_t *data, struct id_map *positions, const json_t *site)
{
    json_t *stack = json_array();
    const json_t *frames = json_object_get(site, "frames");
    bool ok = true;
    for (size_t i = json_array_size(frames); ok && i > 0; i--) {
        const json_t *frame = json_array_get(frames, i - 1);
        uint64_t *position = id_map_slot(positions, (uintptr_t)frame);
        if (position != NULL && *position == 0) {
            *position = positions->count;
            ok = push_frame(json_object_get(data, "frames"), frame);
        }
        ok = ok && position != NULL &&
             json_array_append_new(stack, json_integer((json_int_t)*position - 1)) == 0;
    }
    json_t *item = json_pack("{s:s, s:[II], s:[II], s:s*, s:o}", "kind",
                             profile_is_mmap(site) ? "mmap" : "malloc", "live",
                             (json_int_t)profile_amount(site, MEASURE_LIVE_BYTES),
                             (json_int_t)profile_amount(site, MEASURE_LIVE_BLOCKS), "allocated",
                             (json_int_t)profile_amount(site, MEASURE_ALLOCATED_BYTES),
                             (json_int_t)profile_amount(site, MEASURE_ALLOCATED_BLOCKS), "root",
                             stack_missing_root(site), "stack", stack);
    return json_array_append_new(json_object_get(data, "sites"), item) == 0 && ok;
}

bool flame_write(const json_t *result, enum measure ranking, struct sink sink, struct error *err)
{
    static const char *const copied[] = {"program",         "notes",           "profiled_ms",
                                         "baseline_age_ms", "dropped_samples", "interval_bytes",
                                         "of_owners"};
    json_t *data =
        json_pack("{s:[], s:[], s:b, s:s}", "frames", "sites", "diff", profile_is_diff(result),
                  "measure", ranking == MEASURE_LIVE_BYTES ? "live" : "allocated");
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        json_object_set(data, copied[i], json_object_get(result, copied[i]));
    }
    struct id_map positions = {0};
    const json_t *sites = json_object_get(result, "sites");
    bool ok = data != NULL;
    for (size_t i = 0; ok && i < json_array_size(sites); i++) {
        ok = push_site(data, &positions, json_array_get(sites, i));
    }
    ok = ok ? page_write(&(struct page){body, style, script}, data, sink, err)
            : error_no_memory(err);
    id_map_free(&positions);
    json_decref(data);
    return ok;
}
