#include "cli/dumps/typed.h"

#include <string.h>

#include "cli/dumps/figures.h"
#include "cli/files/scratch.h"
#include "cli/graph/answer.h"
#include "cli/graph/naming.h"
#include "cli/graph/owners.h"
#include "cli/memory/guard.h"
#include "protocol/capture.h"

enum {
    /* What a block with a few pointers takes in a capture. */
    USUAL_BLOCK_BYTES = 24
};

struct typed_dump {
    struct hprof_writer *writer;
    const struct output *output;
    pid_t pid;
    json_t *remarks; /* only `notes` */
    const struct heap_catalog *catalog;
    struct heap_consumer next; /* the writer's */

    /* The rest is used only while `is_spooling`. */
    bool is_spooling;
    struct scratch scratch;
    struct capture_writer spool;
    struct graph *graph; /* NULL once it has not fitted */
    uint32_t block;      /* the number of the next that is read back */

    /* The catalog's types, then one for each of them and each type of the debug information. */
    struct heap_catalog typed;
    ARRAY(uint32_t) origins;
    ARRAY(uint32_t) numbers; /* those of naming.h, beside `origins` */
    struct id_map type_by_pair;
    bool *has_debug_info;
    struct buffer owners;
};

static bool start_spooling(struct typed_dump *dump, struct error *err)
{
    const struct heap_catalog *catalog = dump->catalog;
    uint64_t expected_bytes =
        catalog->blocks * USUAL_BLOCK_BYTES + (catalog->has_contents ? catalog->bytes : 0);
    if (!scratch_open(&dump->scratch, dump->output, expected_bytes, err)) {
        return false;
    }
    dump->graph = graph_new();
    dump->is_spooling =
        (dump->graph != NULL || error_no_memory(err)) &&
        capture_begin(&dump->spool, CAPTURE_VERSION, scratch_sink(&dump->scratch), err);
    if (!dump->is_spooling) {
        scratch_close(&dump->scratch);
        return false;
    }
    /* The reader needs no more of the catalog than this to check the blocks. */
    for (size_t i = 0; i < catalog->types.count; i++) {
        capture_type(&dump->spool, &(struct heap_type){.name = ""});
    }
    capture_summary(&dump->spool, catalog);
    graph_want_types(dump->graph, dump->pid);
    graph_want_owners(dump->graph);
    return true;
}

static void give_up(struct typed_dump *dump, const struct error *cause)
{
    json_put_note(dump->remarks, "the dump has no types from debug information: %s",
                  cause->message);
    graph_free(dump->graph);
    dump->graph = NULL;
}

static bool on_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct typed_dump *dump = context;
    dump->catalog = catalog;
    if (!naming_is_possible(dump->pid, catalog)) {
        return dump->next.begin(dump->next.context, catalog, err);
    }
    if (!start_spooling(dump, err) ||
        !graph_consumer(dump->graph).begin(dump->graph, catalog, err)) {
        give_up(dump, err);
    }
    return dump->is_spooling || dump->next.begin(dump->next.context, catalog, err);
}

static bool check_spool(const struct typed_dump *dump, struct error *err)
{
    if (dump->spool.failed) {
        *err = dump->spool.failure;
        return error_hint(err, "make room, or add --no-types, which needs no such file");
    }
    return true;
}

static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    struct typed_dump *dump = context;
    if (!dump->is_spooling) {
        return dump->next.block(dump->next.context, block, err);
    }
    capture_block(&dump->spool, block);
    if (dump->graph != NULL && !(graph_consumer(dump->graph).block(dump->graph, block, err) &&
                                 answer_check_whole(dump->graph, err))) {
        give_up(dump, err);
    }
    return check_spool(dump, err);
}

static bool on_contents(void *context, const void *data, size_t size, struct error *err)
{
    struct typed_dump *dump = context;
    if (!dump->is_spooling) {
        return dump->next.contents(dump->next.context, data, size, err);
    }
    capture_contents(&dump->spool, data, size);
    return check_spool(dump, err);
}

static bool skip_begin(void *context, const struct heap_catalog *catalog, struct error *err)
{
    (void)catalog;
    (void)err;
    ((struct typed_dump *)context)->block = 0;
    return true;
}

static bool skip_end(void *context, struct error *err)
{
    (void)context;
    (void)err;
    return true;
}

static bool read_back(struct typed_dump *dump, struct heap_consumer consumer, struct error *err)
{
    struct capture_reader *reader = capture_reader_new(consumer, (struct namer){0});
    bool ok = (reader != NULL || error_no_memory(err)) &&
              scratch_replay(&dump->scratch, capture_reader_sink(reader), err) &&
              capture_reader_finish(reader, err);
    capture_reader_free(reader);
    return ok;
}

static uint64_t pair_of(uint32_t origin, struct block_type named)
{
    return (uint64_t)origin << 32 | named.number;
}

/* Finds or adds the block's type, and announces its size. */
static bool count_block(void *context, const struct heap_block *block, struct error *err)
{
    struct typed_dump *dump = context;
    struct block_type named = naming_of_block(dump->graph, dump->block++);
    uint64_t number = block->type;
    if (named.number != 0) {
        uint64_t *slot = id_map_slot(&dump->type_by_pair, pair_of(block->type, named));
        if (slot == NULL) {
            return error_no_memory(err);
        }
        struct heap_type type = {.name = (char *)named.name,
                                 .frames = dump->catalog->types.items[block->type].frames};
        if (*slot == 0 &&
            !(ARRAY_PUSH(&dump->typed.types, type) && ARRAY_PUSH(&dump->origins, block->type) &&
              ARRAY_PUSH(&dump->numbers, named.number))) {
            return error_no_memory(err);
        }
        if (*slot == 0) {
            *slot = dump->typed.types.count - 1;
        }
        number = *slot;
    }
    struct heap_type *type = &dump->typed.types.items[number];
    type->small_sizes |= block->size <= HEAP_SMALL_BYTES ? heap_size_bit(block->size) : 0;
    type->has_large = type->has_large || block->size > HEAP_SMALL_BYTES;
    return true;
}

static bool list_types(struct typed_dump *dump, struct error *err)
{
    const struct heap_catalog *catalog = dump->catalog;
    dump->typed = *catalog;
    memset(&dump->typed.types, 0, sizeof dump->typed.types);
    for (size_t i = 0; i < catalog->types.count; i++) {
        struct heap_type type = catalog->types.items[i];
        type.small_sizes = 0;
        type.has_large = false;
        if (!ARRAY_PUSH(&dump->typed.types, type)) {
            return error_no_memory(err);
        }
    }
    dump->has_debug_info = memory_alloc(catalog->modules.count * sizeof(bool));
    if (dump->has_debug_info == NULL) {
        return error_no_memory(err);
    }
    for (size_t i = 0; i < catalog->modules.count; i++) {
        dump->has_debug_info[i] = naming_reads_module(dump->pid, &catalog->modules.items[i]);
    }
    return read_back(dump, (struct heap_consumer){skip_begin, count_block, NULL, skip_end, dump},
                     err);
}

static bool save_owners(struct typed_dump *dump, struct error *err)
{
    json_t *saved = json_object();
    json_t *figures = json_object();
    /* The owners' sites are scaled by the profiler's interval. */
    for (size_t i = 0; i < dump->catalog->notes.count; i++) {
        json_put_note(figures, "%s", dump->catalog->notes.items[i]);
    }
    figures_take_from_notes(figures);
    json_object_set(saved, "interval_bytes", json_object_get(figures, "interval_bytes"));
    json_decref(figures);
    bool ok = owners_put(dump->graph, saved, err);
    if (ok) {
        json_append_to(&dump->owners, saved);
    }
    json_decref(saved);
    return memory_check_json(err) && ok && (!dump->owners.failed || error_no_memory(err));
}

static bool name_member(const void *context, uint32_t type, uint64_t offset, struct buffer *out)
{
    const struct typed_dump *dump = context;
    return naming_append_member(dump->graph, dump->numbers.items[type - dump->catalog->types.count],
                                offset, out);
}

static bool name_global(const void *context, uint64_t address, struct buffer *out)
{
    return naming_append_global(((const struct typed_dump *)context)->graph, address, out);
}

static bool write_block(void *context, const struct heap_block *block, struct error *err)
{
    struct typed_dump *dump = context;
    struct heap_block typed = *block;
    struct block_type named =
        dump->graph != NULL ? naming_of_block(dump->graph, dump->block++) : (struct block_type){0};
    if (named.number != 0) {
        typed.type = (uint32_t)id_map_get(&dump->type_by_pair, pair_of(block->type, named));
    }
    return dump->next.block(dump->next.context, &typed, err);
}

static bool write_contents(void *context, const void *data, size_t size, struct error *err)
{
    const struct typed_dump *dump = context;
    return dump->next.contents(dump->next.context, data, size, err);
}

static bool write_spooled(struct typed_dump *dump, struct error *err)
{
    struct hprof_names names = {.first_type = (uint32_t)dump->catalog->types.count,
                                .origins = dump->origins.items,
                                .has_debug_info = dump->has_debug_info,
                                .owners = buffer_text(&dump->owners),
                                .member = name_member,
                                .global = name_global,
                                .context = dump};
    hprof_writer_use_names(dump->writer, dump->graph != NULL ? &names : NULL);
    const struct heap_catalog *catalog = dump->graph != NULL ? &dump->typed : dump->catalog;
    if (!dump->next.begin(dump->next.context, catalog, err)) {
        return false;
    }
    struct heap_consumer writer = {skip_begin, write_block, write_contents, skip_end, dump};
    return read_back(dump, writer, err) && dump->next.end(dump->next.context, err);
}

static bool finish_graph(struct typed_dump *dump, struct error *err)
{
    if (!graph_consumer(dump->graph).end(dump->graph, err) ||
        !answer_check_whole(dump->graph, err)) {
        return false;
    }
    return save_owners(dump, err) && list_types(dump, err);
}

static bool on_end(void *context, struct error *err)
{
    struct typed_dump *dump = context;
    if (!dump->is_spooling) {
        return dump->next.end(dump->next.context, err);
    }
    if (!capture_end(&dump->spool, err)) {
        return check_spool(dump, err);
    }
    if (dump->graph != NULL && !finish_graph(dump, err)) {
        give_up(dump, err);
    }
    return write_spooled(dump, err);
}

struct typed_dump *typed_dump_new(struct hprof_writer *writer, const struct output *output,
                                  pid_t pid)
{
    struct typed_dump *dump = memory_alloc(sizeof *dump);
    if (dump != NULL) {
        *dump = (struct typed_dump){.writer = writer,
                                    .output = output,
                                    .pid = pid,
                                    .remarks = json_object(),
                                    .next = hprof_writer_consumer(writer)};
    }
    return dump;
}

void typed_dump_free(struct typed_dump *dump)
{
    if (dump == NULL) {
        return;
    }
    if (dump->is_spooling) {
        scratch_close(&dump->scratch);
    }
    memory_free(dump->spool.packet);
    graph_free(dump->graph);
    ARRAY_FREE(&dump->typed.types);
    ARRAY_FREE(&dump->origins);
    ARRAY_FREE(&dump->numbers);
    id_map_free(&dump->type_by_pair);
    memory_free(dump->has_debug_info);
    buffer_free(&dump->owners);
    json_decref(dump->remarks);
    memory_free(dump);
}

struct heap_consumer typed_dump_consumer(struct typed_dump *dump)
{
    return (struct heap_consumer){on_begin, on_block, on_contents, on_end, dump};
}

void typed_dump_put_notes(const struct typed_dump *dump, json_t *result)
{
    size_t i = 0;
    const json_t *note = NULL;
    json_array_foreach (json_object_get(dump->remarks, "notes"), i, note) {
        json_put_note(result, "%s", json_string_value(note));
    }
    if (dump->graph != NULL) {
        answer_put_notes(dump->graph, result);
    }
}
