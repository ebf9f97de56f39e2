/* analyze opens an old dump of ours, and refuses or survives everything else. */
/* also: sanitized */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/dumps/reader.h"
#include "cli/graph/holders.h"
#include "cli/graph/path.h"
#include "tests/support/made_heap.h"

/* Of "holdings 30". Never replace one: a new format gets a file of its own. */
#define OLD_DUMP SOURCE_DIR "/tests/data/format1.hprof.gz"
#define TYPED_DUMP SOURCE_DIR "/tests/data/format2.hprof.gz"

struct bytes {
    uint8_t *data;
    size_t size;
};

static struct bytes load(const char *path)
{
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    struct bytes bytes = {.data = malloc(4 * MIB)};
    bytes.size = fread(bytes.data, 1, 4 * MIB, file);
    ck_assert(feof(file));
    fclose(file);
    return bytes;
}

static void store(const char *path, const uint8_t *data, size_t size)
{
    /* Truncating a file that is there makes some file systems flush it. */
    unlink(path);
    FILE *file = fopen(path, "wb");
    ck_assert(file != NULL && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static struct bytes unpacked(const char *path)
{
    ck_assert_int_eq(shell("gzip -dc %s >unpacked.hprof", path).status, 0);
    return load("unpacked.hprof");
}

static void assert_refused(const char *arguments, const char *code, const char *words)
{
    struct outcome outcome = hpcmd("analyze %s --json", arguments);
    ck_assert_msg(outcome.status == 1, "%s: status %d: %s", arguments, outcome.status, outcome.err);
    json_t *error = json_object_get(parse(outcome.out), "error");
    ck_assert_str_eq(json_get_text(error, "code"), code);
    assert_contains(json_get_text(error, "message"), words);
    ck_assert_str_eq(outcome.err, "");
}

static json_t *check_stored(const char *path)
{
    json_t *result = analyzed(path);
    /* 30 times a map's node, a Session and its text; three Links. */
    json_t *cache = named(result, "holders", "session_cache");
    ck_assert_int_eq(figure(cache, "retained_bytes"), INT64_C(30) * (56 + 40 + 1400));
    ck_assert_int_eq(figure(named(cache, "types", "Session"), "blocks"), 30);
    ck_assert_int_eq(figure(result, "direct_bytes"), 40);
    ck_assert_int_eq(figure(result, "indirect_bytes"), 80);
    return result;
}

START_TEST(a_dump_of_each_format_opens)
{
    check_stored(OLD_DUMP);
    json_t *cache = named(check_stored(TYPED_DUMP), "owners", "session_cache");
    ck_assert_str_eq(json_get_text(cache, "type"), "std::map<int, Session *>");
    ck_assert_int_eq(figure(cache, "entries"), 30);
}
END_TEST

START_TEST(foreign_files_are_named_for_what_they_are)
{
    static const char java[] =
        "public class Dump { public static void main(String[] a) throws "
        "Exception { java.lang.management.ManagementFactory.getPlatformMXBean("
        "com.sun.management.HotSpotDiagnosticMXBean.class).dumpHeap("
        "\"jvm.hprof\", true); } }";
    store("Dump.java", (const uint8_t *)java, strlen(java));
    struct outcome made =
        shell("java -XX:TieredStopAtLevel=1 -XX:-UsePerfData Dump.java && : >empty");
    ck_assert_msg(made.status == 0, "%s", made.err);
    assert_refused("jvm.hprof", "bad_file", "jvm.hprof is an HPROF file that hpcmd did not write");
    assert_refused("Dump.java", "bad_file", "is not an HPROF heap dump");
    assert_refused("/dev/zero", "bad_file", "is not an HPROF heap dump");
    assert_refused("empty", "bad_file", "is empty");
    assert_refused(OLD_DUMP " empty --html page.html", "bad_file", "is empty");
    ck_assert_int_ne(access("page.html", F_OK), 0);
    assert_refused("absent", "io", "cannot open absent");
    assert_refused(".", "io", "cannot read .");

    struct bytes dump = unpacked(OLD_DUMP);
    ((char *)memmem(dump.data, dump.size, "hpcmd/format 1", 14))[13] = '3';
    store("newer.hprof", dump.data, dump.size);
    assert_refused("newer.hprof", "bad_file", "has a newer format");
}
END_TEST

START_TEST(wrong_usage_exits_with_2)
{
    ck_assert_int_eq(hpcmd("analyze").status, 2);
    ck_assert_int_eq(hpcmd("analyze a b c").status, 2);
    ck_assert_int_eq(hpcmd("analyze a b --path 1").status, 2);
    assert_contains(hpcmd("analyze --help").out, "--html");
}
END_TEST

/* All that analyze does with a file, without the cost of a process. */
static bool examine(const char *path, uint64_t address, struct error *err)
{
    struct graph *graph = graph_new();
    json_t *result = json_object();
    graph_keep_offsets(graph);
    graph_want_types(graph, 0);
    graph_want_owners(graph);
    bool ok = dump_read(path, graph, result, err);
    if (ok) {
        ck_assert(holders_put(graph, SIZE_MAX, result, err));
        ck_assert(path_put(graph, address, result, err) || err->code == ERROR_FAILED);
    }
    json_decref(result);
    graph_free(graph);
    return ok;
}

START_TEST(a_file_cut_anywhere_is_called_cut)
{
    struct bytes dumps[] = {unpacked(OLD_DUMP), load(OLD_DUMP), unpacked(TYPED_DUMP)};
    uint64_t seed = 1;
    for (size_t i = 0; i < 600; i++) {
        struct bytes dump = dumps[i % 3];
        size_t size = i < 90    ? dump.size - 1 - i / 3
                      : i < 300 ? 2 + (i - 90) / 3
                                : 2 + seeded_below(&seed, dump.size - 2);
        struct error err;
        store("cut", dump.data, size);
        ck_assert_msg(!examine("cut", 0, &err), "%zu of %zu bytes were enough", size, dump.size);
        ck_assert_msg(strstr(err.message, "cut is cut short") != NULL, "at %zu: %s", size,
                      err.message);
        if (i % 60 < 3) {
            assert_refused("cut", "bad_file", "cut short");
        }
    }
}
END_TEST

/* Zeros fill most of a dump and mean little, so the damage goes beside a byte that is none. */
static void damage(struct bytes dump, uint64_t *seed)
{
    static const uint8_t telling[] = {0, 1, 8, 0x10, 0x20, 0x21, 0x22, 0x23, 0x7f, 0x80, 0xff};
    size_t at = 0;
    do {
        at = 4 + seeded_below(seed, dump.size - 16);
    } while (dump.data[at] == 0);
    at -= seeded_below(seed, 4);
    uint64_t how = seeded_below(seed, 4);
    if (how == 0) {
        memmove(dump.data + at, dump.data + seeded_below(seed, dump.size - 8), 8);
    } else if (how == 1) {
        dump.data[at] = telling[seeded_below(seed, sizeof telling)];
    } else {
        dump.data[at] ^= 1U << seeded_below(seed, 8);
    }
}

START_TEST(a_root_in_the_frame_with_the_largest_number_is_in_none)
{
    /* Where a ROOT_JAVA_FRAME record of that dump has its frame's number. */
    const size_t offset = 13055;
    struct bytes dump = unpacked(OLD_DUMP);
    ck_assert_mem_eq(dump.data + offset, "\0\0\0\1", 4);
    memset(dump.data + offset, 0xff, 4);
    store("bad.hprof", dump.data, dump.size);
    free(dump.data);
    ck_assert_int_eq(hpcmd("analyze bad.hprof").status, 0);
}
END_TEST

START_TEST(damage_gives_an_error_or_an_answer_and_never_a_crash)
{
    struct made_heap heap = made_random_heap(7, 300, 4);
    made_add_details(&heap, 7);
    /* As the agent would write it, without symbols. */
    ck_assert(ARRAY_PUSH(&heap.catalog.modules,
                         (struct heap_module){0x1000, 0x9000, 0x1000, "/absent/app", "abcdef"}));
    for (size_t i = 0; i < heap.catalog.roots.count; i++) {
        heap.catalog.roots.items[i].name =
            text("app+0x%" PRIx64, heap.catalog.roots.items[i].start - 0x1000);
    }
    made_write(&heap, "made.hprof");
    struct bytes dumps[] = {unpacked(OLD_DUMP), load("made.hprof"), unpacked(TYPED_DUMP),
                            load(OLD_DUMP)};
    uint8_t *copy = malloc(4 * MIB);
    uint64_t seed = 2;
    size_t refused = 0;
    const size_t rounds = 1500;
    for (size_t i = 0; i < rounds; i++) {
        struct bytes dump = dumps[i % 16 == 0 ? 3 : i % 3];
        dump.data = memcpy(copy, dump.data, dump.size);
        damage(dump, &seed);
        store("damaged", dump.data, dump.size);
        struct error err;
        bool ok = examine("damaged", heap.blocks.items[i % 300].address, &err);
        ck_assert_msg(ok || err.code == ERROR_BAD_FILE, "round %zu: %s", i, err.message);
        refused += ok ? 0 : 1;
        if (i % 61 == 0) {
            struct outcome outcome = hpcmd("analyze damaged --json");
            ck_assert_int_eq(outcome.status, ok ? 0 : 1);
            ck_assert_str_eq(outcome.err, "");
        }
    }
    ck_assert_uint_gt(refused, rounds / 4);
    ck_assert_uint_lt(refused, rounds);
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_dump_of_each_format_opens, foreign_files_are_named_for_what_they_are,
                     wrong_usage_exits_with_2, a_file_cut_anywhere_is_called_cut,
                     a_root_in_the_frame_with_the_largest_number_is_in_none,
                     damage_gives_an_error_or_an_answer_and_never_a_crash);
}
