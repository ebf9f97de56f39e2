#include "cli/symbols/frames.h"

#include <string.h>

#include "common/array.h"
#include "common/text.h"
#include "protocol/modules.h"

/* A frame of Python or Java comes with its name. */
static void adopt(struct frames *frames, const json_t *given)
{
    static const char *const texts[] = {"address", "language", "function", "file"};
    json_t *frame = json_object();
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (json_is_string(json_object_get(given, texts[i]))) {
            json_object_set(frame, texts[i], json_object_get(given, texts[i]));
        }
    }
    json_put_figure(frame, "line", json_get_figure(given, "line"));
    json_object_set_new(frames->by_address, json_get_text(given, "address"),
                        json_pack("[o]", frame));
}

bool frames_open(struct frames *frames, pid_t pid, const json_t *result, struct error *err)
{
    *frames = (struct frames){symbols_new(pid), json_object(), .pid = pid};
    bool ok = (frames->symbols != NULL && frames->by_address != NULL) || error_no_memory(err);
    struct heap_module module;
    for (size_t i = 0; ok && modules_get(result, i, &module); i++) {
        ok = symbols_add_module(frames->symbols, &module, err);
    }
    const json_t *named = json_object_get(result, "runtime_frames");
    for (size_t i = 0; ok && i < json_array_size(named); i++) {
        adopt(frames, json_array_get(named, i));
    }
    return ok;
}

void frames_close(struct frames *frames)
{
    symbols_free(frames->symbols);
    json_decref(frames->by_address);
    perf_map_free(&frames->map);
}

static void put_function(struct symbols *symbols, json_t *frame, uint64_t address,
                         const char *from_dwarf, bool inlined)
{
    struct buffer name = {0};
    uint64_t start = 0;
    uint64_t size = 0;
    /* The symbol is qualified even where DWARF has only a bare name. */
    if ((inlined || !symbols_find(symbols, address, &name, &start, &size)) && from_dwarf != NULL) {
        symbols_demangle(from_dwarf, &name);
    }
    if (name.size > 0) {
        json_put_text(frame, "function", name.data);
    }
    buffer_free(&name);
}

static void name_generated(struct frames *frames, json_t *frame, uint64_t address)
{
    if (!frames->has_read_map && frames->pid != 0) {
        perf_map_read(&frames->map, frames->pid);
    }
    frames->has_read_map = true;
    const char *name = perf_map_find(&frames->map, address);
    if (name != NULL) {
        json_put_text(frame, "function", name);
        json_put_flag(frame, "generated", true);
    }
    frames->has_unnamed_code |= name == NULL;
}

static json_t *describe(struct frames *frames, uint64_t address)
{
    struct symbols *symbols = frames->symbols;
    struct source_frame sources[LINES_MAX_DEPTH] = {{0}};
    size_t count = max_u64(symbols_find_source(symbols, address, sources), 1);
    const struct heap_module *module = symbols_find_module(symbols, address);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *frame = json_push_object(list);
        json_put_address(frame, "address", address);
        put_function(symbols, frame, address, sources[i].function, i + 1 < count);
        if (sources[i].file != NULL) {
            json_put_text(frame, "file", sources[i].file);
        }
        json_put_figure(frame, "line", sources[i].line != 0 ? sources[i].line : FIGURE_UNKNOWN);
        if (i + 1 < count) {
            json_put_flag(frame, "inlined", true);
        }
        if (module != NULL) {
            json_put_text(frame, "module", module->path);
            json_put_address(frame, "offset", address - module->bias);
        } else {
            name_generated(frames, frame, address);
        }
        if (module != NULL && module->build_id[0] != '\0' &&
            json_object_get(frame, "function") == NULL) {
            json_put_text(frame, "build_id", module->build_id);
        }
    }
    return list;
}

void frames_resolve(struct frames *frames, json_t *holder)
{
    json_t *resolved = json_array();
    size_t i = 0;
    json_t *frame = NULL;
    json_array_foreach (json_object_get(holder, "frames"), i, frame) {
        const char *key = json_get_text(frame, "address");
        bool is_new = json_object_get(frames->by_address, key) == NULL;
        if (is_new && json_object_get(frame, "language") != NULL) {
            adopt(frames, frame);
        } else if (is_new) {
            json_object_set_new(frames->by_address, key,
                                describe(frames, json_get_address(frame, "address")));
        }
        json_array_extend(resolved, json_object_get(frames->by_address, key));
    }
    json_object_set_new(holder, "frames", resolved);
}

static bool has_node(const json_t *result)
{
    struct heap_module module;
    bool found = false;
    for (size_t i = 0; !found && modules_get(result, i, &module); i++) {
        const char *name = text_base_name(module.path);
        found = strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 ||
                text_starts_with(name, "libnode.so");
    }
    return found;
}

void frames_put_notes(const struct frames *frames, json_t *result)
{
    if (frames->map.note[0] != '\0') {
        json_put_note_once(result, "%s", frames->map.note);
    } else if (frames->has_unnamed_code && frames->map.entries.count == 0 && has_node(result)) {
        json_put_note_once(result, "JavaScript's frames have no names; start node with "
                                   "--perf-basic-prof --interpreted-frames-native-stack");
    }
}

bool frames_is_of_runtime(const json_t *frame)
{
    return json_object_get(frame, "language") != NULL || json_get_flag(frame, "generated");
}

void frames_append_name(const json_t *frame, struct buffer *out)
{
    const char *module = text_base_name(json_get_text(frame, "module"));
    if (json_object_get(frame, "function") != NULL) {
        buffer_printf(out, "%s", json_get_text(frame, "function"));
    } else if (module[0] != '\0') {
        buffer_printf(out, "%s+%s", module, json_get_text(frame, "offset"));
    } else {
        buffer_printf(out, "%s", json_get_text(frame, "address"));
    }
}

void frames_append_label(const json_t *frame, struct buffer *out)
{
    frames_append_name(frame, out);
    if (json_object_get(frame, "language") != NULL && json_object_get(frame, "line") != NULL) {
        buffer_printf(out, " (%s:%lld)", text_base_name(json_get_text(frame, "file")),
                      json_integer_value(json_object_get(frame, "line")));
    }
}

void frames_append(const json_t *frame, struct buffer *out)
{
    const char *module = text_base_name(json_get_text(frame, "module"));
    frames_append_name(frame, out);
    if (json_object_get(frame, "line") != NULL) {
        buffer_printf(out, " at %s:%lld", text_base_name(json_get_text(frame, "file")),
                      json_integer_value(json_object_get(frame, "line")));
    } else if (json_object_get(frame, "function") != NULL && module[0] != '\0') {
        buffer_printf(out, " in %s", module);
    }
    buffer_printf(out, "%s", json_get_flag(frame, "inlined") ? " (inlined)" : "");
}
