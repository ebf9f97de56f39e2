/* Reads the annex, which protocol/hprof/annex.c writes: the catalog, then the details of blocks.
 *
 * A block's items may come some way before its objects, so they wait until it has been assembled.
 */
#include "cli/dumps/parts.h"
#include "cli/dumps/saved_names.h"
#include "protocol/capture.h"
#include "protocol/leb128.h"

enum {
    MAX_NUMBERS = 4,
    MAX_NOTES = 32,
    /* Each array of a block may have MAX_MOVES moved pointers. A huge block has at most one array
     * for every MIN_CHUNK_BYTES. */
    MAX_MOVES = HPROF_ARRAY_HEADER_BYTES / HEAP_WORD_BYTES,
    MIN_CHUNK_BYTES = HPROF_HUGE_BYTES / 2,
};

struct item {
    enum annex_tag tag;
    uint64_t numbers[MAX_NUMBERS];
    const char *bytes;
    size_t size;
    size_t end; /* in the waiting bytes */
};

struct dump_annex {
    struct buffer waiting;
    size_t done;
    uint64_t block; /* the address of the last that had items */
    struct saved_names *names;
    struct capture_reader *capture;
    struct heap_catalog catalog; /* the capture reader's, perhaps with fewer types */
    size_t type_count;           /* in the file */
};

/* How many numbers follow each tag, and whether the last is a length. */
static const struct {
    uint8_t numbers;
    bool has_bytes;
} forms[UINT8_MAX + 1] = {
    [ANNEX_CLASS] = {3, false},  [ANNEX_SYMBOL] = {4, true},      [ANNEX_DEMANGLED] = {1, false},
    [ANNEX_ORIGIN] = {1, false}, [ANNEX_DEBUG_INFO] = {1, false}, [ANNEX_OWNERS] = {1, true},
    [ANNEX_CATALOG] = {1, true}, [ANNEX_BLOCK] = {1, false},      [ANNEX_TEXT_BLOCK] = {1, false},
    [ANNEX_MOVE] = {2, false},   [ANNEX_INSIDE] = {2, false},     [ANNEX_TYPE] = {1, false},
};

/* False unless a whole item is waiting. */
static bool peek_item(struct dump_reader *reader, struct item *item)
{
    const struct buffer *waiting = &reader->annex->waiting;
    if (reader->annex->done == waiting->size || reader->input.failed) {
        return false;
    }
    const uint8_t *start = (const uint8_t *)waiting->data;
    const uint8_t *end = start + waiting->size;
    const uint8_t *at = start + reader->annex->done;
    *item = (struct item){.tag = *at++};
    for (unsigned i = 0; i < forms[item->tag].numbers; i++) {
        at = leb128_get(at, &item->numbers[i]);
        if (at == NULL) {
            return input_damaged(&reader->input, "a number in the annex is too long");
        }
        if (at > end) {
            return false;
        }
        item->size = forms[item->tag].has_bytes ? item->numbers[i] : 0;
    }
    item->bytes = (const char *)at;
    item->end = (size_t)(at - start) + item->size;
    return item->size <= (size_t)(end - at);
}

static bool add_class(struct dump_reader *reader, uint64_t id, uint64_t type, uint64_t size)
{
    if (id == 0 || type > UINT32_MAX || size > HEAP_SMALL_BYTES || size % HEAP_WORD_BYTES != 0) {
        return input_damaged(&reader->input, "a class has an impossible id or size");
    }
    struct dump_class class = {.role = size != 0 ? ROLE_SMALL_BLOCK : ROLE_LARGE_BLOCK,
                               .type = (uint32_t)type,
                               .size = size};
    uint64_t *position = id_map_slot(&reader->class_by_id, id);
    if (position == NULL || !ARRAY_PUSH(&reader->classes, class)) {
        return false;
    }
    *position = reader->classes.count;
    return true;
}

static bool on_catalog(void *context, const struct heap_catalog *catalog, struct error *err)
{
    struct dump_reader *reader = context;
    struct dump_annex *annex = reader->annex;
    for (size_t i = 0; i < min_u64(catalog->notes.count, MAX_NOTES); i++) {
        json_put_note(reader->result, "%s", catalog->notes.items[i]);
    }
    annex->catalog = *catalog;
    annex->type_count = catalog->types.count;
    reader->has_begun = true;
    return saved_names_settle(annex->names, &annex->catalog, reader->graph, reader->result, err) &&
           reader->consumer.begin(reader->consumer.context, &annex->catalog, err);
}

static bool on_end(void *context, struct error *err)
{
    (void)context;
    return error_set(err, ERROR_PROTOCOL, "the catalog goes on after its summary");
}

static bool on_block(void *context, const struct heap_block *block, struct error *err)
{
    (void)block;
    return on_end(context, err);
}

static void read_catalog(struct dump_reader *reader, const struct item *item)
{
    struct sink sink = capture_reader_sink(reader->annex->capture);
    struct error err;
    if (sink.write(sink.context, item->bytes, item->size, &err)) {
        return;
    }
    if (err.code == ERROR_PROTOCOL) {
        input_damaged(&reader->input, "its catalog is malformed");
    }
    input_fail(&reader->input, &err);
}

/* False when out of memory. */
static bool read_catalog_item(struct dump_reader *reader, const struct item *item)
{
    struct saved_names *names = reader->annex->names;
    const uint64_t *numbers = item->numbers;
    switch (item->tag) {
    case ANNEX_CLASS:
        return add_class(reader, numbers[0], numbers[1], numbers[2]);
    case ANNEX_SYMBOL:
        return saved_names_add_symbol(names, numbers[0], numbers[1], numbers[2], item->bytes,
                                      item->size);
    case ANNEX_DEMANGLED:
        saved_names_set_demangled(names, numbers[0] != 0);
        return true;
    case ANNEX_ORIGIN:
        return saved_names_add_origin(names, numbers[0]);
    case ANNEX_DEBUG_INFO:
        return saved_names_add_module(names, numbers[0]);
    case ANNEX_OWNERS:
        return saved_names_add_owners(names, item->bytes, item->size);
    case ANNEX_CATALOG:
        read_catalog(reader, item);
        return true;
    default:
        return input_damaged(&reader->input, "the annex has an item of an unknown kind");
    }
}

void dump_read_annex(struct dump_reader *reader, uint64_t field_bytes)
{
    struct dump_annex *annex = reader->annex;
    const uint8_t *fields = input_take(&reader->input, ANNEX_BYTES);
    uint64_t used = input_decode(fields, ANNEX_HEADER_BYTES);
    if (field_bytes != ANNEX_BYTES || used > ANNEX_DATA_BYTES) {
        input_damaged(&reader->input, "a part of the annex has a wrong length");
        return;
    }
    if (annex->done > 0 && annex->done >= annex->waiting.size / 2) {
        buffer_consume(&annex->waiting, annex->done);
        annex->done = 0;
    }
    buffer_append(&annex->waiting, fields + ANNEX_HEADER_BYTES, used);
    /* leb128_get() reads ahead. */
    char *spare = buffer_reserve(&annex->waiting, LEB128_MAX_BYTES);
    if (spare == NULL || annex->waiting.failed) {
        input_no_memory(&reader->input);
        return;
    }
    memset(spare, 0, LEB128_MAX_BYTES);
    for (struct item item; !reader->has_begun && peek_item(reader, &item); annex->done = item.end) {
        if (!read_catalog_item(reader, &item)) {
            input_no_memory(&reader->input);
        }
    }
}

static bool move_pointer(struct assembly *assembly, uint64_t slot, uint64_t word)
{
    size_t from = ARRAY_RANK(&assembly->pointers, slot * HEAP_WORD_BYTES);
    size_t to = ARRAY_RANK(&assembly->pointers, word * HEAP_WORD_BYTES);
    struct heap_pointer *pointers = assembly->pointers.items;
    if (slot >= word || word >= assembly->block.size / HEAP_WORD_BYTES || from == 0 ||
        pointers[from - 1].offset != slot * HEAP_WORD_BYTES ||
        pointers[to - 1].offset == word * HEAP_WORD_BYTES) {
        return false;
    }
    uint64_t target = pointers[from - 1].target;
    memmove(&pointers[from - 1], &pointers[from], (to - from) * sizeof *pointers);
    pointers[to - 1] = (struct heap_pointer){word * HEAP_WORD_BYTES, target, 0};
    return true;
}

/* Reads the items that follow the one that names the block. False if one does not suit it. */
static bool read_details(struct dump_reader *reader)
{
    struct assembly *assembly = &reader->assembly;
    uint64_t moves_left = MAX_MOVES * (assembly->block.size / MIN_CHUNK_BYTES + 1);
    size_t next = 0;
    for (struct item item; peek_item(reader, &item); reader->annex->done = item.end) {
        if (item.tag == ANNEX_INSIDE) {
            if (item.numbers[0] >= assembly->pointers.count - next ||
                item.numbers[1] >= DUMP_ADDRESS_LIMIT) {
                return false;
            }
            next += item.numbers[0];
            assembly->pointers.items[next++].inside = item.numbers[1];
        } else if (item.tag == ANNEX_MOVE) {
            if (moves_left-- == 0 || !move_pointer(assembly, item.numbers[0], item.numbers[1])) {
                return false;
            }
        } else if (item.tag == ANNEX_TYPE) {
            assembly->block.type = (uint32_t)min_u64(item.numbers[0], UINT32_MAX);
        } else {
            break;
        }
    }
    return true;
}

/* False if the next item can belong neither to this block nor to a later one. */
static bool read_block_items(struct dump_reader *reader)
{
    struct dump_annex *annex = reader->annex;
    struct heap_block *block = &reader->assembly.block;
    struct item item;
    if (!peek_item(reader, &item) || item.tag == ANNEX_END) {
        return true;
    }
    uint64_t distance = block->address - annex->block;
    if ((item.tag != ANNEX_BLOCK && item.tag != ANNEX_TEXT_BLOCK) || item.numbers[0] < distance) {
        return false;
    }
    if (item.numbers[0] > distance) {
        return true;
    }
    annex->block = block->address;
    annex->done = item.end;
    block->is_text = item.tag == ANNEX_TEXT_BLOCK;
    return read_details(reader);
}

void dump_complete_block(struct dump_reader *reader)
{
    struct dump_annex *annex = reader->annex;
    struct heap_block *block = &reader->assembly.block;
    if (!read_block_items(reader) || block->type >= annex->type_count) {
        input_damaged(&reader->input, "the annex does not match a block");
    } else if (block->type >= annex->catalog.types.count) {
        block->type = saved_names_origin(annex->names, block->type - annex->catalog.types.count);
    }
}

void dump_end_annex(struct dump_reader *reader)
{
    struct item item;
    if (!peek_item(reader, &item) || item.tag != ANNEX_END ||
        item.end != reader->annex->waiting.size) {
        input_damaged(&reader->input, "the annex does not end with the blocks");
    }
}

struct dump_annex *dump_annex_new(struct dump_reader *reader)
{
    struct dump_annex *annex = memory_alloc(sizeof *annex);
    if (annex == NULL) {
        return NULL;
    }
    annex->names = saved_names_new();
    annex->capture =
        capture_reader_new((struct heap_consumer){on_catalog, on_block, NULL, on_end, reader},
                           saved_names_namer(annex->names));
    if (annex->names == NULL || annex->capture == NULL) {
        dump_annex_free(annex);
        return NULL;
    }
    return annex;
}

void dump_annex_free(struct dump_annex *annex)
{
    if (annex != NULL) {
        capture_reader_free(annex->capture);
        saved_names_free(annex->names);
        buffer_free(&annex->waiting);
        memory_free(annex);
    }
}
