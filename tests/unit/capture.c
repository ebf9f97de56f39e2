#include "protocol/capture.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/hprof/writer.h"
#include "tests/support/harness.h"

enum {
    FIRST_BLOCK = 0x500000
};

static bool append(void *context, const void *data, size_t size, struct error *err)
{
    (void)err;
    buffer_append(context, data, size);
    return true;
}

static bool log_begin(void *log, const struct heap_catalog *catalog, struct error *err)
{
    (void)err;
    buffer_printf(log, "%s %s %zu\n", catalog->modules.items[0].path,
                  catalog->threads.items[0].name, catalog->pointers.count);
    return true;
}

static bool log_block(void *log, const struct heap_block *block, struct error *err)
{
    (void)err;
    buffer_printf(log, "%" PRIx64 " %" PRIu64 " %u %d", block->address, block->size, block->type,
                  block->reach);
    for (size_t i = 0; i < block->pointer_count; i++) {
        buffer_printf(log, " %" PRIu64 ">%" PRIx64, block->pointers[i].offset,
                      block->pointers[i].target);
    }
    return true;
}

static bool log_end(void *log, struct error *err)
{
    return append(log, "end", 3, err);
}

static void write_catalog(struct capture_writer *writer, size_t blocks)
{
    capture_module(writer, 0x1000, 0x9000, 0x1000, "/bin/x", "ab12");
    capture_type(writer, &(struct heap_type){"", 0xf0f, true, {0}});
    capture_type(writer, &(struct heap_type){"4Node", 0xf0f, true, {0}});
    capture_thread(writer, 7, "main");
    capture_frame(writer, 0x2000);
    for (enum root_kind kind = 0; kind < ROOT_KINDS; kind++) {
        capture_root(writer, &(struct heap_root){.kind = kind, .start = 0x3000}, "name");
        capture_pointer(writer, 16, FIRST_BLOCK);
    }
    capture_summary(writer, &(struct heap_catalog){.blocks = blocks,
                                                   .lowest = FIRST_BLOCK,
                                                   .highest = UINT64_C(1) << 47,
                                                   .has_contents = true});
}

/* `log` gets what a reader should make of it. */
static struct buffer make_capture(size_t blocks, unsigned seed, struct buffer *log)
{
    static const uint64_t sizes[] = {8, 16, 24, 32, 72, 96, 520, 640};
    struct buffer bytes = {0};
    struct capture_writer writer;
    struct error err;
    ck_assert(capture_begin(&writer, (struct sink){.write = append, .context = &bytes}, &err));
    write_catalog(&writer, blocks);
    buffer_printf(log, "/bin/x main %d\n", ROOT_KINDS);
    struct heap_pointer pointers[80];
    struct heap_block block = {.address = FIRST_BLOCK, .pointers = pointers};
    for (size_t i = 0; i < blocks; i++, block.address += block.size + 8) {
        block.size = sizes[rand_r(&seed) % COUNT_OF(sizes)];
        block.type = rand_r(&seed) % 2;
        block.reach = rand_r(&seed) % 3;
        block.pointer_count = 0;
        capture_block(&writer, &block);
        for (uint64_t offset = 0; offset < block.size && i % 3 != 0; offset += 8) {
            if (rand_r(&seed) % 8 == 0) {
                pointers[block.pointer_count] = (struct heap_pointer){offset, rand_r(&seed)};
                capture_pointer(&writer, offset, pointers[block.pointer_count++].target);
            }
        }
        log_block(log, &block, &err);
        if (heap_block_has_contents(&block)) {
            char contents[640];
            memset(contents, 'a' + (int)(i % 26), sizeof contents);
            capture_contents(&writer, contents, block.size);
            buffer_append(log, contents, block.size);
        }
    }
    ck_assert(capture_end(&writer, &err) && log_end(log, &err));
    return bytes;
}

static bool feed(struct heap_consumer consumer, const char *data, size_t size, size_t step)
{
    struct capture_reader *reader = capture_reader_new(consumer, (struct namer){0});
    struct sink sink = capture_reader_sink(reader);
    struct error err;
    bool ok = true;
    for (size_t at = 0; ok && at < size; at += step) {
        ok = sink.write(sink.context, data + at, min_u64(step, size - at), &err);
    }
    ok = ok && capture_reader_finish(reader, &err);
    capture_reader_free(reader);
    return ok;
}

START_TEST(a_capture_reads_back_however_it_is_cut)
{
    struct buffer expected = {0};
    struct buffer bytes = make_capture(10000, 1, &expected);
    ck_assert_uint_gt(bytes.size, 2 * (size_t)CAPTURE_PACKET_BYTES);
    static const size_t steps[] = {3, 4097, 1 << 30};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct buffer log = {0};
        ck_assert(feed((struct heap_consumer){log_begin, log_block, append, log_end, &log},
                       bytes.data, bytes.size, steps[i]));
        ck_assert(strcmp(buffer_text(&log), buffer_text(&expected)) == 0);
    }
}
END_TEST

/* Stands for a disk that fills up, since a damaged size can ask for any amount. */
static bool append_some(void *context, const void *data, size_t size, struct error *err)
{
    return ((struct buffer *)context)->size < MIB ? append(context, data, size, err)
                                                  : error_set(err, ERROR_IO, "full");
}

/* What is accepted must be a series of whole records that ends in HEAP_DUMP_END. */
static bool converts(const char *data, size_t size)
{
    struct buffer file = {0};
    struct hprof_writer *writer =
        hprof_writer_new((struct sink){.write = append_some, .context = &file});
    bool ok = feed(hprof_writer_consumer(writer), data, size, size);
    hprof_writer_free(writer);
    size_t at = 31;
    while (ok && at + 9 < file.size) {
        uint32_t length = 0;
        memcpy(&length, file.data + at + 5, sizeof length);
        at += 9 + (size_t)__builtin_bswap32(length);
    }
    ck_assert(!ok || (at + 9 == file.size && file.data[at] == 0x2c));
    buffer_free(&file);
    return ok;
}

START_TEST(a_capture_that_is_cut_short_or_goes_on_is_refused)
{
    struct buffer bytes = make_capture(4, 2, &(struct buffer){0});
    ck_assert(converts(bytes.data, bytes.size));
    for (size_t size = 0; size < bytes.size; size++) {
        ck_assert(!converts(bytes.data, size));
    }
    /* If empty packets were allowed, a run of zeros could keep the reader busy for hours. */
    buffer_append(&bytes, "\0\0\0\0", 4);
    ck_assert(!converts(bytes.data, bytes.size));
}
END_TEST

START_TEST(a_damaged_capture_is_refused_or_gives_a_well_formed_file)
{
    unsigned seed = 3;
    int refused = 0;
    for (int round = 0; round < 3000; round++) {
        struct buffer bytes = make_capture(1 + round % 4, round, &(struct buffer){0});
        for (int hits = 1 + rand_r(&seed) % 3; hits > 0; hits--) {
            bytes.data[4 + rand_r(&seed) % (bytes.size - 4)] = (char)rand_r(&seed);
        }
        refused += !converts(bytes.data, bytes.size);
    }
    ck_assert(refused > 500 && refused < 2900);
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_capture_reads_back_however_it_is_cut,
                     a_capture_that_is_cut_short_or_goes_on_is_refused,
                     a_damaged_capture_is_refused_or_gives_a_well_formed_file);
}
