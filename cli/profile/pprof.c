/* pprof's profile.proto. Protocol buffers allow fields in any order, so each string, function and
 * location is written when it is first used.
 */
#include <string.h>

#include "cli/profile/formats.h"
#include "cli/symbols/stack.h"
#include "common/heap/catalog.h"
#include "common/id_map.h"
#include "common/os/system.h"
#include "common/text.h"
#include "protocol/modules.h"

/* clang-format off */
enum field {
    PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE = 2, PROFILE_MAPPING = 3, PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5, PROFILE_STRING = 6, PROFILE_TIME_NS = 9, PROFILE_DURATION_NS = 10,
    PROFILE_PERIOD_TYPE = 11, PROFILE_PERIOD = 12, PROFILE_COMMENT = 13, PROFILE_DEFAULT_TYPE = 14,
    TYPE_NAME = 1, TYPE_UNIT = 2,
    SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3,
    LABEL_KEY = 1, LABEL_TEXT = 2,
    MAPPING_ID = 1, MAPPING_START = 2, MAPPING_LIMIT = 3, MAPPING_OFFSET = 4, MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES = 8, MAPPING_HAS_LINES = 9,
    MAPPING_HAS_INLINED = 10,
    LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4,
    LINE_FUNCTION = 1, LINE_NUMBER = 2,
    FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME = 3, FUNCTION_FILE = 4,
};
/* clang-format on */

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2
};

static const char *const type_names[MEASURE_COUNT] = {"alloc_objects", "alloc_space",
                                                      "inuse_objects", "inuse_space"};
static const char *const type_units[MEASURE_COUNT] = {"count", "bytes", "count", "bytes"};

/* A mapping's id is its index plus one. */
struct module_use {
    struct heap_module module;
    const json_t *code; /* NULL if unknown, or if a frame lies outside it */
    bool has_functions;
    bool has_lines;
};

struct encoder {
    bool of_owners;
    enum measure first_measure;
    struct buffer out;
    json_t *strings;         /* to their index */
    struct id_map functions; /* by the indexes of name and file */
    struct id_map locations; /* by the innermost frame's object */
    ARRAY(struct module_use) mappings;
};

static void put_varint(struct buffer *out, uint64_t value)
{
    do {
        uint8_t byte = (uint8_t)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
        buffer_append(out, &byte, 1);
        value >>= 7;
    } while (value != 0);
}

static void put_number(struct buffer *out, enum field field, uint64_t value)
{
    put_varint(out, (uint64_t)field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

static void put_bytes(struct buffer *out, enum field field, const char *bytes, size_t size)
{
    put_varint(out, (uint64_t)field << 3 | WIRE_BYTES);
    put_varint(out, size);
    buffer_append(out, bytes, size);
}

/* Frees `message`. */
static void put_message(struct buffer *out, enum field field, struct buffer *message)
{
    put_bytes(out, field, buffer_text(message), message->size);
    out->failed = out->failed || message->failed;
    buffer_free(message);
}

static uint64_t string_index(struct encoder *encoder, const char *text)
{
    const json_t *known = json_object_get(encoder->strings, text);
    if (known != NULL) {
        return (uint64_t)json_integer_value(known);
    }
    size_t index = json_object_size(encoder->strings);
    put_bytes(&encoder->out, PROFILE_STRING, text, strlen(text));
    if (json_object_set_new_nocheck(encoder->strings, text, json_integer((json_int_t)index)) != 0) {
        encoder->out.failed = true;
    }
    return index;
}

/* True if the key is new, and its message is still to be written. */
static bool assign_id(struct encoder *encoder, struct id_map *ids, uint64_t key, uint64_t *id)
{
    uint64_t *slot = id_map_slot(ids, key);
    bool is_new = slot != NULL && *slot == 0;
    if (is_new) {
        *slot = ids->count;
    }
    encoder->out.failed = encoder->out.failed || slot == NULL;
    *id = slot != NULL ? *slot : 0;
    return is_new;
}

static uint64_t function_id(struct encoder *encoder, const json_t *frame)
{
    struct buffer text = {0};
    frames_append_name(frame, &text);
    uint64_t name = string_index(encoder, buffer_text(&text));
    uint64_t file = string_index(encoder, json_get_text(frame, "file"));
    buffer_free(&text);
    uint64_t id = 0;
    if (assign_id(encoder, &encoder->functions, (name + 1) << 32 | file, &id)) {
        struct buffer message = {0};
        put_number(&message, FUNCTION_ID, id);
        put_number(&message, FUNCTION_NAME, name);
        /* Where the two names are the same, pprof cuts out what looks like C++ parameters. */
        put_number(&message, FUNCTION_SYSTEM_NAME,
                   encoder->of_owners || frames_is_of_runtime(frame) ? 0 : name);
        put_number(&message, FUNCTION_FILE, file);
        put_message(&encoder->out, PROFILE_FUNCTION, &message);
    }
    return id;
}

static void put_line(struct encoder *encoder, struct buffer *location, const json_t *frame)
{
    struct buffer line = {0};
    put_number(&line, LINE_FUNCTION, function_id(encoder, frame));
    put_number(&line, LINE_NUMBER, (uint64_t)json_integer_value(json_object_get(frame, "line")));
    put_message(location, LOCATION_LINE, &line);
}

static void put_mapping_of(struct encoder *encoder, struct buffer *location, const json_t *frame)
{
    if (json_object_get(frame, "language") != NULL) {
        return;
    }
    uint64_t address = json_get_address(frame, "address");
    put_number(location, LOCATION_ADDRESS, address);
    for (size_t i = 0; i < encoder->mappings.count; i++) {
        struct module_use *mapping = &encoder->mappings.items[i];
        if (mapping->module.start <= address && address < mapping->module.end) {
            put_number(location, LOCATION_MAPPING, i + 1);
            mapping->has_functions |= json_object_get(frame, "function") != NULL;
            mapping->has_lines |= json_object_get(frame, "line") != NULL;
            if (address < json_get_address(mapping->code, "start") ||
                address >= json_get_address(mapping->code, "end")) {
                mapping->code = NULL;
            }
            return;
        }
    }
}

/* frames[first] up to frames[last] share an address: all but the last are inlined. */
static uint64_t location_id(struct encoder *encoder, const json_t *frames, size_t first,
                            size_t last)
{
    uint64_t id = 0;
    if (assign_id(encoder, &encoder->locations, (uintptr_t)json_array_get(frames, first), &id)) {
        struct buffer message = {0};
        put_number(&message, LOCATION_ID, id);
        put_mapping_of(encoder, &message, json_array_get(frames, last));
        for (size_t i = first; i <= last; i++) {
            put_line(encoder, &message, json_array_get(frames, i));
        }
        put_message(&encoder->out, PROFILE_LOCATION, &message);
    }
    return id;
}

static void put_sample(struct encoder *encoder, const json_t *site)
{
    struct buffer sample = {0};
    struct buffer part = {0};
    const json_t *frames = json_object_get(site, "frames");
    for (size_t first = 0, i = 0; i < json_array_size(frames); i++) {
        if (!json_get_flag(json_array_get(frames, i), "inlined")) {
            put_varint(&part, location_id(encoder, frames, first, i));
            first = i + 1;
        }
    }
    put_message(&sample, SAMPLE_LOCATIONS, &part);
    for (enum measure measure = encoder->first_measure; measure < MEASURE_COUNT; measure++) {
        put_varint(&part, (uint64_t)profile_amount(site, measure));
    }
    put_message(&sample, SAMPLE_VALUES, &part);
    put_number(&part, LABEL_KEY, string_index(encoder, "kind"));
    put_number(&part, LABEL_TEXT, string_index(encoder, profile_is_mmap(site) ? "mmap" : "malloc"));
    put_message(&sample, SAMPLE_LABEL, &part);
    put_message(&encoder->out, PROFILE_SAMPLE, &sample);
}

/* pprof takes the first mapping for the program, so libraries come last. */
static void read_mappings(struct encoder *encoder, const json_t *result, bool libraries)
{
    struct module_use mapping = {0};
    for (size_t i = 0; modules_get(result, i, &mapping.module); i++) {
        const char *name = text_base_name(mapping.module.path);
        mapping.code =
            json_object_get(json_array_get(json_object_get(result, "modules"), i), "code");
        if ((strstr(name, ".so") != NULL) == libraries &&
            !ARRAY_PUSH(&encoder->mappings, mapping)) {
            encoder->out.failed = true;
        }
    }
}

/* A reader looks for the symbols of a mapping that has no functions, by its build id. It
 * expects the mapping of the code, not that of the whole module. */
static void put_mappings(struct encoder *encoder)
{
    for (size_t i = 0; i < encoder->mappings.count; i++) {
        const struct module_use *mapping = &encoder->mappings.items[i];
        struct buffer message = {0};
        put_number(&message, MAPPING_ID, i + 1);
        const json_t *code = mapping->code;
        put_number(&message, MAPPING_START,
                   code != NULL ? json_get_address(code, "start") : mapping->module.start);
        put_number(&message, MAPPING_LIMIT,
                   code != NULL ? json_get_address(code, "end") : mapping->module.end);
        put_number(&message, MAPPING_OFFSET, json_get_address(code, "file_offset"));
        put_number(&message, MAPPING_FILE, string_index(encoder, mapping->module.path));
        put_number(&message, MAPPING_BUILD_ID, string_index(encoder, mapping->module.build_id));
        put_number(&message, MAPPING_HAS_FUNCTIONS, mapping->has_functions);
        put_number(&message, MAPPING_HAS_FILES, mapping->has_lines);
        put_number(&message, MAPPING_HAS_LINES, mapping->has_lines);
        put_number(&message, MAPPING_HAS_INLINED, mapping->has_lines);
        put_message(&encoder->out, PROFILE_MAPPING, &message);
    }
}

static void put_type(struct encoder *encoder, enum field field, const char *name, const char *unit)
{
    struct buffer message = {0};
    put_number(&message, TYPE_NAME, string_index(encoder, name));
    put_number(&message, TYPE_UNIT, string_index(encoder, unit));
    put_message(&encoder->out, field, &message);
}

static void put_heading(struct encoder *encoder, const json_t *result, enum measure ranking)
{
    struct buffer *out = &encoder->out;
    string_index(encoder, ""); /* must be the first */
    for (size_t i = encoder->first_measure; i < MEASURE_COUNT; i++) {
        put_type(encoder, PROFILE_SAMPLE_TYPE, type_names[i], type_units[i]);
    }
    put_number(out, PROFILE_DEFAULT_TYPE, string_index(encoder, type_names[ranking]));
    put_type(encoder, PROFILE_PERIOD_TYPE, "space", "bytes");
    /* As in Go, a period of 1 stands for every allocation. */
    put_number(out, PROFILE_PERIOD,
               max_u64((uint64_t)json_integer_value(json_object_get(result, "interval_bytes")), 1));
    double span_ms = json_number_value(
        json_object_get(result, profile_is_diff(result) ? "baseline_age_ms" : "profiled_ms"));
    uint64_t now_ms = clock_wall_ms();
    uint64_t duration_ms = span_ms > 0 && span_ms < (double)now_ms ? (uint64_t)span_ms : 0;
    put_number(out, PROFILE_TIME_NS, (now_ms - duration_ms) * NS_PER_MS);
    put_number(out, PROFILE_DURATION_NS, duration_ms * NS_PER_MS);
    size_t i = 0;
    json_t *note = NULL;
    json_array_foreach (json_object_get(result, "notes"), i, note) {
        if (json_is_string(note)) {
            put_number(out, PROFILE_COMMENT, string_index(encoder, json_string_value(note)));
        }
    }
}

bool pprof_write(const json_t *result, enum measure ranking, struct sink sink, struct error *err)
{
    struct encoder encoder = {.of_owners = json_get_flag(result, "of_owners"),
                              .strings = json_object()};
    encoder.first_measure = encoder.of_owners ? MEASURE_LIVE_BLOCKS : MEASURE_ALLOCATED_BLOCKS;
    put_heading(&encoder, result, ranking);
    read_mappings(&encoder, result, false);
    read_mappings(&encoder, result, true);
    const json_t *sites = json_object_get(result, "sites");
    for (size_t i = 0; i < json_array_size(sites); i++) {
        put_sample(&encoder, json_array_get(sites, i));
    }
    put_mappings(&encoder);
    bool ok = encoder.out.failed
                  ? error_no_memory(err)
                  : sink.write(sink.context, encoder.out.data, encoder.out.size, err);
    buffer_free(&encoder.out);
    json_decref(encoder.strings);
    id_map_free(&encoder.functions);
    id_map_free(&encoder.locations);
    ARRAY_FREE(&encoder.mappings);
    return ok;
}
