/* Reads HPROF's framing, and passes each record to the part of the reader that knows it. */
#include "cli/dumps/capture.h"
#include "cli/dumps/figures.h"
#include "cli/dumps/parts.h"
#include "common/text.h"

#define ANY_HPROF "JAVA PROFILE "

enum {
    FILE_HEADER_BYTES = sizeof HPROF_MAGIC + 12,
    RECORD_HEADER_BYTES = 9,
    CLASS_HEADER_BYTES = 66, /* up to its static fields */
};

static void refuse(struct input *input, const char *what, const char *hint)
{
    struct error err;
    error_set(&err, ERROR_BAD_FILE, "%.300s %s", input->path, what);
    error_hint(&err, "%s", hint);
    input_fail(input, &err);
}

static bool comes_next(struct input *input, const char *text)
{
    size_t size = input_peek(input, strlen(text));
    return memcmp(input->data + input->at, text, size) == 0;
}

/* Our dumps open with a string that names the version of the mapping. */
static void read_header(struct dump_reader *reader)
{
    struct input *input = &reader->input;
    const char *how = "analyze reads what this writes: hpcmd PID heap_dump FILE";
    if (input_peek(input, 1) == 0) {
        refuse(input, "is empty", how);
    } else if (!comes_next(input, ANY_HPROF)) {
        refuse(input, "is not an HPROF heap dump", how);
    }
    const uint8_t *header =
        input_take(input, FILE_HEADER_BYTES + RECORD_HEADER_BYTES + HPROF_ID_BYTES);
    const uint8_t *record = header + FILE_HEADER_BYTES;
    uint64_t size = input_decode(record + 5, 4);
    if (memcmp(header, HPROF_MAGIC, sizeof HPROF_MAGIC) != 0 ||
        input_decode(header + sizeof HPROF_MAGIC, 4) != HPROF_ID_BYTES ||
        record[0] != HPROF_STRING || !comes_next(input, HPROF_VERSION_PREFIX)) {
        refuse(input, "is an HPROF file that hpcmd did not write",
               "open a JVM's own dump with Eclipse MAT or VisualVM");
    }
    input_skip(input, strlen(HPROF_VERSION_PREFIX));
    uint64_t version = input_number(input, 1);
    if (size != HPROF_ID_BYTES + strlen(HPROF_VERSION_PREFIX) + 1 ||
        (version != HPROF_FIRST_VERSION && version != HPROF_VERSION)) {
        refuse(input, "has a newer format than this hpcmd reads",
               "use the hpcmd that wrote it, or a newer one");
    } else if (version == HPROF_FIRST_VERSION) {
        dump_begin_catalog(reader);
    } else if ((reader->annex = dump_annex_new(reader)) == NULL) {
        input_no_memory(input);
    }
}

/* In format 1 the catalog ends with the first block. */
static bool among_blocks(struct dump_reader *reader)
{
    struct error err;
    if (!reader->has_begun && reader->annex != NULL) {
        return input_damaged(&reader->input, "a block precedes the catalog");
    }
    if (!reader->has_begun && !reader->input.failed) {
        reader->has_begun = true;
        if (!dump_relabel(&reader->catalog, reader->result, &err) ||
            !reader->consumer.begin(reader->consumer.context, &reader->catalog, &err)) {
            input_fail(&reader->input, &err);
        }
    }
    return !reader->input.failed;
}

static bool in_catalog(struct dump_reader *reader)
{
    return !reader->has_begun ||
           input_damaged(&reader->input, "a class or root follows the blocks");
}

static const struct dump_class *find_class(const struct dump_reader *reader, uint64_t id,
                                           enum class_role role)
{
    uint64_t position = id != 0 ? id_map_get(&reader->class_by_id, id) : 0;
    return position != 0 && reader->classes.items[position - 1].role == role
               ? &reader->classes.items[position - 1]
               : NULL;
}

static void read_instance(struct dump_reader *reader)
{
    const uint8_t *header = input_take(&reader->input, 24);
    uint64_t id = input_decode(header, HPROF_ID_BYTES);
    uint64_t class_id = input_decode(header + 12, HPROF_ID_BYTES);
    uint64_t field_bytes = input_decode(header + 20, 4);
    const struct dump_class *class = find_class(reader, class_id, ROLE_SMALL_BLOCK);
    if (class != NULL && among_blocks(reader)) {
        dump_read_small_block(reader, id, class, field_bytes);
    } else if (class_id == fixed_class_id(CLASS_TAIL)) {
        dump_read_tail(reader, id, field_bytes);
    } else if (reader->annex != NULL && class_id == fixed_class_id(CLASS_ANNEX)) {
        dump_read_annex(reader, field_bytes);
    } else if (class_id == fixed_class_id(CLASS_LEAKED) && field_bytes == HPROF_ID_BYTES &&
               in_catalog(reader)) {
        reader->leak_array = input_number(&reader->input, HPROF_ID_BYTES);
    } else if (class_id == fixed_class_id(CLASS_STRING) ||
               class_id == fixed_class_id(CLASS_THREAD)) {
        input_skip(&reader->input, field_bytes);
    } else {
        input_damaged(&reader->input, "an object has an unknown class");
    }
}

static void read_object_array(struct dump_reader *reader, uint64_t segment_end)
{
    const uint8_t *header = input_take(&reader->input, 24);
    uint64_t id = input_decode(header, HPROF_ID_BYTES);
    uint64_t length = input_decode(header + 12, 4);
    uint64_t class_id = input_decode(header + 16, HPROF_ID_BYTES);
    const struct dump_class *class = find_class(reader, class_id, ROLE_LARGE_BLOCK);
    bool is_huge = class_id == fixed_class_id(CLASS_HUGE);
    bool lists_leaks = class_id == fixed_class_id(CLASS_ROOTS) && id == reader->leak_array;
    if (id == 0 || input_position(&reader->input) + length * HPROF_ID_BYTES > segment_end) {
        input_damaged(&reader->input, "an array has no id or overruns its segment");
    } else if (class == NULL && !is_huge && !lists_leaks) {
        if (in_catalog(reader) && reader->annex == NULL) {
            dump_read_root_array(reader, id, class_id, length);
        } else {
            input_skip(&reader->input, length * HPROF_ID_BYTES);
        }
    } else if (!among_blocks(reader)) {
        return;
    } else if (class != NULL) {
        dump_read_large_block(reader, id, class->type, length);
    } else if (is_huge) {
        dump_read_huge_head(reader, id, length);
    } else {
        dump_read_leaks(reader, length);
    }
}

static void read_primitive_array(struct dump_reader *reader)
{
    const uint8_t *header = input_take(&reader->input, 17);
    uint64_t id = input_decode(header, HPROF_ID_BYTES);
    uint64_t length = input_decode(header + 12, 4);
    uint8_t type = header[16];
    if (type == HPROF_CHAR && reader->annex != NULL) {
        input_skip(&reader->input, 2 * length);
    } else if (type == HPROF_CHAR && in_catalog(reader)) {
        dump_read_thread_name(reader, length);
    } else if (type == HPROF_BYTE && among_blocks(reader)) {
        dump_read_plain_block(reader, id, length);
    } else {
        input_damaged(&reader->input, "an array has an unknown type");
    }
}

/* The annex has all that these say. */
static void skip_class_or_root(struct input *input, uint64_t tag)
{
    if (tag == HPROF_CLASS_DUMP) {
        input_skip(input, CLASS_HEADER_BYTES);
        input_skip(input, input_number(input, 2) * (2 * HPROF_ID_BYTES + 1));
        input_skip(input, input_number(input, 2) * (HPROF_ID_BYTES + 1));
    } else {
        input_skip(input, HPROF_ID_BYTES + 8);
    }
}

static void read_class_or_root(struct dump_reader *reader, uint64_t tag)
{
    if (reader->annex != NULL) {
        skip_class_or_root(&reader->input, tag);
    } else if (tag == HPROF_CLASS_DUMP) {
        dump_read_class(reader);
    } else if (tag == HPROF_ROOT_THREAD_OBJECT) {
        dump_read_thread(reader);
    } else {
        dump_read_frame_root(reader);
    }
}

static void read_segment(struct dump_reader *reader, uint64_t end)
{
    struct input *input = &reader->input;
    while (!input->failed && input_position(input) < end) {
        uint64_t tag = input_number(input, 1);
        if (tag == HPROF_INSTANCE_DUMP) {
            read_instance(reader);
        } else if (tag == HPROF_OBJECT_ARRAY) {
            read_object_array(reader, end);
        } else if (tag == HPROF_PRIMITIVE_ARRAY) {
            read_primitive_array(reader);
        } else if (tag == HPROF_ROOT_STICKY_CLASS) {
            input_skip(input, HPROF_ID_BYTES);
        } else if ((tag == HPROF_CLASS_DUMP || tag == HPROF_ROOT_THREAD_OBJECT ||
                    tag == HPROF_ROOT_JAVA_FRAME) &&
                   in_catalog(reader)) {
            read_class_or_root(reader, tag);
        } else {
            input_damaged(input, "a part of the heap is of an unknown kind");
        }
    }
}

/* Reads one record, and returns whether more are to come. */
static bool read_record(struct dump_reader *reader)
{
    struct input *input = &reader->input;
    const uint8_t *header = input_take(input, RECORD_HEADER_BYTES);
    uint8_t tag = header[0];
    uint64_t size = input_decode(header + 5, 4);
    uint64_t end = input_position(input) + size;
    bool is_of_catalog = tag == HPROF_STRING || tag == HPROF_LOAD_CLASS || tag == HPROF_TRACE;
    if (tag == HPROF_SEGMENT) {
        read_segment(reader, end);
    } else if (tag == HPROF_FRAME || (is_of_catalog && reader->annex != NULL)) {
        input_skip(input, size);
    } else if (tag == HPROF_STRING && in_catalog(reader)) {
        dump_read_string(reader, size);
    } else if (tag == HPROF_LOAD_CLASS && in_catalog(reader)) {
        dump_read_load_class(reader);
    } else if (tag == HPROF_TRACE && in_catalog(reader)) {
        dump_read_trace(reader);
    } else if (tag != HPROF_HEAP_END) {
        input_damaged(input, "a record is of an unknown kind");
    }
    if (input_position(input) != end) {
        input_damaged(input, "a record does not have its stated length");
    }
    return tag != HPROF_HEAP_END && !input->failed;
}

static void finish(struct dump_reader *reader)
{
    struct input *input = &reader->input;
    struct error err;
    dump_end_block(reader);
    ARRAY_FREE(&reader->assembly.pointers);
    if (reader->annex != NULL) {
        dump_end_annex(reader);
    }
    if (!reader->has_begun || reader->leak_array != 0) {
        input_damaged(input, "the list of leaks is missing");
    } else if (input_peek(input, 1) > 0) {
        input_damaged(input, "there is more after the end of the dump");
    }
    if (!input->failed && !reader->consumer.end(reader->consumer.context, &err)) {
        if (err.code == ERROR_PROTOCOL) {
            input_damaged(input, err.message);
        }
        input_fail(input, &err);
    }
}

bool dump_read(const char *path, struct graph *graph, json_t *result, struct error *err)
{
    return dump_read_through(path, graph_consumer(graph), graph, result, err);
}

bool dump_read_through(const char *path, struct heap_consumer consumer, struct graph *graph,
                       json_t *result, struct error *err)
{
    struct dump_reader reader = {
        .graph = graph, .consumer = consumer, .result = result, .type_by_name = json_object()};
    input_open(&reader.input, path);
    if (!reader.input.failed && dump_is_capture(&reader.input)) {
        dump_read_capture(&reader.input, reader.consumer, result);
    } else if (!reader.input.failed) {
        graph_expect_leak_list(graph);
        read_header(&reader);
        while (read_record(&reader)) {
        }
        finish(&reader);
    }
    *err = reader.input.failure;
    figures_take_from_notes(result);
    input_close(&reader.input);
    dump_annex_free(reader.annex);
    catalog_free(&reader.catalog);
    for (size_t i = 0; i < reader.strings.count; i++) {
        memory_free(reader.strings.items[i]);
    }
    memory_free((void *)reader.strings.items);
    ARRAY_FREE(&reader.classes);
    id_map_free(&reader.class_by_id);
    id_map_free(&reader.root_by_array);
    buffer_free(&reader.thread_name);
    json_decref(reader.type_by_name);
    id_map_free(&reader.type_by_trace);
    return !reader.input.failed;
}
