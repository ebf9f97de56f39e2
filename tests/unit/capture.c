#include "protocol/capture.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/hprof/writer.h"
#include "protocol/leb128.h"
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
    const struct heap_thread *thread = &catalog->threads.items[0];
    buffer_printf(log, "%s %s %zu %d %" PRIu64 "\n", catalog->modules.items[0].path, thread->name,
                  catalog->pointers.count, catalog->has_offsets, catalog->pointers.items[0].inside);
    for (size_t i = 0; i < thread->registers.count; i++) {
        buffer_printf(log, "sp=%" PRIx64, thread->registers.items[i].sp);
        for (unsigned number = 0; number < REGISTERS_NUMBERS; number++) {
            uint64_t value = 0;
            if (registers_get(&thread->registers.items[i], number, &value)) {
                buffer_printf(log, " %u=%" PRIx64, number, value);
            }
        }
    }
    return true;
}

static bool log_block(void *log, const struct heap_block *block, struct error *err)
{
    (void)err;
    buffer_printf(log, "%" PRIx64 " %" PRIu64 " %u %d", block->address, block->size, block->type,
                  block->reach);
    for (size_t i = 0; i < block->pointer_count; i++) {
        buffer_printf(log, " %" PRIu64 ">%" PRIx64 "+%" PRIu64, block->pointers[i].offset,
                      block->pointers[i].target, block->pointers[i].inside);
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
    capture_type(writer, &(struct heap_type){.name = "", .small_sizes = 0xf0f, .has_large = true});
    capture_type(writer,
                 &(struct heap_type){.name = "4Node", .small_sizes = 0xf0f, .has_large = true});
    capture_thread(writer, 7, "main");
    capture_frame(writer, 0x2000);
    capture_registers(writer,
                      &(struct frame_registers){0x7000, 1 << 3 | 1U << 31, {UINT64_MAX, 5}});
    capture_frame(writer, 0x2100);
    for (enum root_kind kind = 0; kind < ROOT_KINDS; kind++) {
        capture_root(writer, &(struct heap_root){.kind = kind, .start = 0x3000}, "name");
        capture_pointer(writer, (struct heap_pointer){16, FIRST_BLOCK, 3});
    }
    capture_summary(writer, &(struct heap_catalog){.blocks = blocks,
                                                   .lowest = FIRST_BLOCK,
                                                   .highest = UINT64_C(1) << 47,
                                                   .has_contents = true});
}

/* `log` gets what a reader should make of it. */
static struct buffer make_capture(uint64_t version, size_t blocks, unsigned seed,
                                  struct buffer *log)
{
    static const uint64_t sizes[] = {8, 16, 24, 32, 72, 96, 520, 640};
    struct buffer bytes = {0};
    struct capture_writer writer;
    struct error err;
    ck_assert(
        capture_begin(&writer, version, (struct sink){.write = append, .context = &bytes}, &err));
    write_catalog(&writer, blocks);
    buffer_printf(log, "/bin/x main %d %s", ROOT_KINDS,
                  version == 1 ? "0 0\n" : "1 3\nsp=7000 3=ffffffffffffffff 31=5");
    struct heap_pointer pointers[80];
    struct heap_block block = {.address = FIRST_BLOCK, .pointers = pointers};
    for (size_t i = 0; i < blocks; i++, block.address += block.size + 8) {
        block.size = sizes[rand_r(&seed) % COUNT_OF(sizes)];
        block.type = rand_r(&seed) % 2;
        block.reach = rand_r(&seed) % 3;
        block.pointer_count = 0;
        for (uint64_t offset = 0; offset < block.size && i % 3 != 0; offset += 8) {
            if (rand_r(&seed) % 8 == 0) {
                pointers[block.pointer_count++] =
                    (struct heap_pointer){offset, rand_r(&seed), offset % 3 * offset};
            }
        }
        /* The first half of the pointers goes with the block, and the rest one by one. */
        struct heap_block head = block;
        head.pointer_count /= 2;
        capture_block(&writer, &head);
        for (size_t k = 0; k < block.pointer_count; k++) {
            if (k >= head.pointer_count) {
                capture_pointer(&writer, pointers[k]);
            }
            pointers[k].inside = version == 1 ? 0 : pointers[k].inside;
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
    for (uint64_t version = 1; version <= CAPTURE_VERSION; version++) {
        struct buffer expected = {0};
        struct buffer bytes = make_capture(version, 10000, 1, &expected);
        ck_assert_uint_gt(bytes.size, 2 * (size_t)CAPTURE_PACKET_BYTES);
        static const size_t steps[] = {3, 4097, 1 << 30};
        for (size_t i = 0; i < COUNT_OF(steps); i++) {
            struct buffer log = {0};
            ck_assert(feed((struct heap_consumer){log_begin, log_block, append, log_end, &log},
                           bytes.data, bytes.size, steps[i]));
            ck_assert(strcmp(buffer_text(&log), buffer_text(&expected)) == 0);
        }
    }
}
END_TEST

START_TEST(a_number_of_any_length_has_seven_bits_to_a_byte)
{
    unsigned seed = 4;
    for (unsigned round = 0; round < 64 * 50; round++) {
        uint64_t bits =
            (uint64_t)rand_r(&seed) << 33 ^ (uint64_t)rand_r(&seed) << 16 ^ rand_r(&seed);
        uint64_t number = ((round < 64 ? 0 : bits) | UINT64_C(1) << 63) >> round % 64;
        uint8_t expected[LEB128_MAX_BYTES];
        memset(expected, 0xff, sizeof expected);
        size_t size = 0;
        for (uint64_t left = number; left != 0; left >>= 7) {
            expected[size++] = (uint8_t)(left > 0x7f ? left | 0x80 : left);
        }
        uint8_t written[LEB128_MAX_BYTES];
        ck_assert_ptr_eq(leb128_put(written, number), written + size);
        ck_assert_mem_eq(written, expected, size);
        uint64_t read = 0;
        ck_assert_ptr_eq(leb128_get(expected, &read), expected + size);
        ck_assert_uint_eq(read, number);
    }
    uint8_t endless[LEB128_MAX_BYTES];
    memset(endless, 0x80, sizeof endless);
    ck_assert_ptr_null(leb128_get(endless, &(uint64_t){0}));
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
    struct buffer bytes = make_capture(CAPTURE_VERSION, 4, 2, &(struct buffer){0});
    ck_assert(converts(bytes.data, bytes.size));
    for (size_t size = 0; size < bytes.size; size++) {
        ck_assert(!converts(bytes.data, size));
    }
    /* If empty packets were allowed, a run of zeros could keep the reader busy for hours. */
    buffer_append(&bytes, "\0\0\0\0", 4);
    ck_assert(!converts(bytes.data, bytes.size));
}
END_TEST

START_TEST(a_capture_under_another_version_is_refused)
{
    struct buffer bytes = make_capture(2, 4, 2, &(struct buffer){0});
    for (char version = 0; version < 4; version++) {
        bytes.data[5] = version;
        ck_assert_int_eq(converts(bytes.data, bytes.size), version == 2);
    }
}
END_TEST

START_TEST(a_damaged_capture_is_refused_or_gives_a_well_formed_file)
{
    unsigned seed = 3;
    int refused = 0;
    for (int round = 0; round < 3000; round++) {
        struct buffer bytes =
            make_capture(1 + round / 4 % 2, 1 + round % 4, round, &(struct buffer){0});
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
                     a_number_of_any_length_has_seven_bits_to_a_byte,
                     a_capture_under_another_version_is_refused,
                     a_capture_that_is_cut_short_or_goes_on_is_refused,
                     a_damaged_capture_is_refused_or_gives_a_well_formed_file);
}
