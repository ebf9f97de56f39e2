#include "cli/symbols/frames.h"

#include "common/array.h"
#include "common/text.h"
#include "protocol/modules.h"

bool frames_open(struct frames *frames, pid_t pid, const json_t *result, struct error *err)
{
    *frames = (struct frames){symbols_new(pid), json_object()};
    bool ok = (frames->symbols != NULL && frames->by_address != NULL) || error_no_memory(err);
    struct heap_module module;
    for (size_t i = 0; ok && modules_get(result, i, &module); i++) {
        ok = symbols_add_module(frames->symbols, &module, err);
    }
    return ok;
}

void frames_close(struct frames *frames)
{
    symbols_free(frames->symbols);
    json_decref(frames->by_address);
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

static json_t *describe(struct symbols *symbols, uint64_t address)
{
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
        if (json_object_get(frames->by_address, key) == NULL) {
            json_object_set_new(frames->by_address, key,
                                describe(frames->symbols, json_get_address(frame, "address")));
        }
        json_array_extend(resolved, json_object_get(frames->by_address, key));
    }
    json_object_set_new(holder, "frames", resolved);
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
