/* The annex carries what HPROF has no place for; format.h lists its items.
 *
 * VisualVM allows nothing but objects between the first heap segment and the last. So the items are
 * one stream of bytes, cut into the long fields of objects that nothing refers to. Their class has
 * no superclass, so each costs 16 bytes in the tools. The last such object is filled in for as long
 * as it is in the stream's buffer.
 */
#include <inttypes.h>
#include <stdio.h>

#include "common/text.h"
#include "protocol/capture.h"
#include "protocol/hprof/parts.h"
#include "protocol/leb128.h"

enum {
    MAX_NUMBERS = 4,
    /* The waiting items are flushed to the file when they reach this size. */
    WAITING_BYTES = 64 * 1024,
};

struct symbol {
    uint64_t start;
    uint64_t size;
    const char *name;
};

static void put_item(struct annex *annex, enum annex_tag tag, const uint64_t *numbers, size_t count)
{
    uint8_t *start = (uint8_t *)buffer_reserve(&annex->waiting, 1 + MAX_NUMBERS * LEB128_MAX_BYTES);
    if (start == NULL) {
        return;
    }
    uint8_t *at = start;
    *at++ = (uint8_t)tag;
    for (size_t i = 0; i < count; i++) {
        at = leb128_put(at, numbers[i]);
    }
    buffer_commit(&annex->waiting, (size_t)(at - start));
}

#define ITEM(writer, tag, ...)                                                                     \
    put_item(&(writer)->annex, tag, (const uint64_t[]){__VA_ARGS__},                               \
             COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

void hprof_annex_flush(struct hprof_writer *writer)
{
    struct hprof_stream *stream = &writer->stream;
    struct annex *annex = &writer->annex;
    for (size_t done = 0; done < annex->waiting.size;) {
        if (stream->annex == NULL || annex->used == ANNEX_DATA_BYTES) {
            hprof_begin_instance(stream, hprof_new_id(writer), fixed_class_id(CLASS_ANNEX),
                                 ANNEX_BYTES);
            stream->annex = memset(hprof_take(stream, ANNEX_BYTES), 0, ANNEX_BYTES);
            annex->used = 0;
        }
        size_t size = min_u64(annex->waiting.size - done, ANNEX_DATA_BYTES - annex->used);
        memcpy(stream->annex + ANNEX_HEADER_BYTES + annex->used, annex->waiting.data + done, size);
        annex->used += size;
        done += size;
        hprof_store(stream->annex, annex->used, ANNEX_HEADER_BYTES);
    }
    annex->waiting.size = 0;
    if (annex->waiting.failed) {
        hprof_no_memory(stream);
    }
}

static void put_bytes(struct hprof_writer *writer, const void *data, size_t size)
{
    buffer_append(&writer->annex.waiting, data, size);
    if (writer->annex.waiting.size >= WAITING_BYTES) {
        hprof_annex_flush(writer);
    }
}

/* Where names_resolve() finds no symbol, the name ends in the address that the file has. */
static bool is_symbol(const struct heap_catalog *catalog, uint64_t address, const char *name)
{
    const struct heap_module *module = catalog_find_module(catalog, address);
    char ending[24];
    snprintf(ending, sizeof ending, "0x%" PRIx64, address - (module != NULL ? module->bias : 0));
    return !text_ends_with(name, ending);
}

static void put_symbol(struct hprof_writer *writer, struct id_map *done, uint64_t address,
                       struct symbol symbol)
{
    if (address == 0 || id_map_get(done, address) != 0 ||
        !is_symbol(writer->catalog, address, symbol.name)) {
        return;
    }
    uint64_t *is_done = id_map_slot(done, address);
    if (is_done == NULL) {
        hprof_no_memory(&writer->stream);
        return;
    }
    *is_done = 1;
    size_t length = strnlen(symbol.name, HPROF_MAX_NAME_BYTES);
    ITEM(writer, ANNEX_SYMBOL, address, address - symbol.start, symbol.size, length);
    put_bytes(writer, symbol.name, length);
}

static void put_frame_symbols(struct hprof_writer *writer, struct id_map *done,
                              const frame_list *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        const struct heap_frame *frame = &frames->items[i];
        put_symbol(writer, done, frame->pc, (struct symbol){frame->pc, 1, frame->name});
    }
}

/* The reader may lack the files that gave these names. */
static void put_symbols(struct hprof_writer *writer)
{
    const struct heap_catalog *catalog = writer->catalog;
    struct id_map done = {0};
    for (size_t i = 0; i < catalog->roots.count; i++) {
        const struct heap_root *root = &catalog->roots.items[i];
        if (root->kind == ROOT_GLOBAL && !root->is_variable && root->pointer_count > 0) {
            const struct heap_pointer *pointers = &catalog->pointers.items[root->first_pointer];
            uint64_t size = pointers[root->pointer_count - 1].offset + 1;
            put_symbol(writer, &done, root->start + pointers[0].offset,
                       (struct symbol){root->start, size, root->name});
        }
    }
    for (size_t i = 0; i < catalog->threads.count; i++) {
        put_frame_symbols(writer, &done, &catalog->threads.items[i].frames);
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        put_frame_symbols(writer, &done, &catalog->types.items[i].frames);
    }
    id_map_free(&done);
}

static void put_names(struct hprof_writer *writer, const struct hprof_names *names)
{
    for (size_t i = names->first_type; i < writer->catalog->types.count; i++) {
        ITEM(writer, ANNEX_ORIGIN, names->origins[i - names->first_type]);
    }
    for (size_t i = 0; i < writer->catalog->modules.count; i++) {
        if (names->has_debug_info[i]) {
            ITEM(writer, ANNEX_DEBUG_INFO, i);
        }
    }
    ITEM(writer, ANNEX_OWNERS, strlen(names->owners));
    put_bytes(writer, names->owners, strlen(names->owners));
}

static bool put_packet(void *context, const void *data, size_t size, struct error *err)
{
    struct hprof_writer *writer = context;
    (void)err;
    ITEM(writer, ANNEX_CATALOG, size);
    put_bytes(writer, data, size);
    return true;
}

void hprof_annex_class(struct hprof_writer *writer, uint64_t class_id, uint32_t type, uint64_t size)
{
    ITEM(writer, ANNEX_CLASS, class_id, type, size);
}

static bool put_catalog(struct hprof_writer *writer, struct error *err)
{
    struct capture_writer capture;
    if (!capture_begin(&capture,
                       writer->catalog->has_offsets ? CAPTURE_VERSION : CAPTURE_FIRST_VERSION,
                       (struct sink){.write = put_packet, .context = writer}, err)) {
        return false;
    }
    capture_catalog(&capture, writer->catalog);
    return capture_stop(&capture, err);
}

void hprof_annex_catalog(struct hprof_writer *writer)
{
    struct error err;
    put_symbols(writer);
    ITEM(writer, ANNEX_DEMANGLED, writer->catalog->is_demangled);
    if (writer->names != NULL) {
        put_names(writer, writer->names);
    }
    if (!put_catalog(writer, &err)) {
        hprof_fail(&writer->stream, &err);
    }
    hprof_annex_flush(writer);
}

static void select_block(struct hprof_writer *writer, const struct heap_block *block)
{
    struct annex *annex = &writer->annex;
    if (annex->block != block->address) {
        ITEM(writer, block->is_text ? ANNEX_TEXT_BLOCK : ANNEX_BLOCK,
             block->address - annex->block);
        annex->block = block->address;
    }
}

void hprof_annex_move(struct hprof_writer *writer, const struct heap_block *block, uint64_t slot,
                      uint64_t offset)
{
    select_block(writer, block);
    ITEM(writer, ANNEX_MOVE, slot, offset / HEAP_WORD_BYTES);
}

void hprof_annex_type(struct hprof_writer *writer, const struct heap_block *block)
{
    select_block(writer, block);
    ITEM(writer, ANNEX_TYPE, block->type);
}

void hprof_annex_block(struct hprof_writer *writer, const struct heap_block *block)
{
    select_block(writer, block);
    for (size_t i = 0, next = 0; i < block->pointer_count; i++) {
        if (block->pointers[i].inside != 0) {
            ITEM(writer, ANNEX_INSIDE, i - next, block->pointers[i].inside);
            next = i + 1;
        }
    }
}

void hprof_annex_end(struct hprof_writer *writer)
{
    put_item(&writer->annex, ANNEX_END, NULL, 0);
    hprof_annex_flush(writer);
}
