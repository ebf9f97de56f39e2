/* Dumps of programs that were not written for the test, and of one that never holds still. */
#include <stdlib.h>

#include "common/units.h"
#include "tests/support/visualvm.h"

static void check_program(struct host host, int64_t least_bytes)
{
    /* glibc's own report, since malloc_info's totals come from the code that the dump shares. */
    ck_assert_int_eq(hpcmd("%d malloc_info --raw >info.xml", host.pid).status, 0);
    int64_t in_use =
        strtoll(shell("xmllint --xpath 'string((/malloc/system[@type=\"current\"]/@size + "
                      "/malloc/total[@type=\"mmap\"]/@size - /malloc/total[@type=\"fast\"]/@size - "
                      "/malloc/total[@type=\"rest\"]/@size) div 1024)' info.xml")
                    .out,
                NULL, 10) *
        (int64_t)KIB;
    json_t *result = ask(host.pid, "heap_dump out.hprof");
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_gt(in_use, least_bytes);
    assert_near(dump.bytes, in_use, max_u64(in_use / 20, MIB));
    ck_assert_int_eq(dump.bytes, figure(result, "bytes"));
    ck_assert_int_eq(dump.blocks.count, figure(result, "blocks"));
    ask(host.pid, "trim");
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(a_dump_of_python_has_the_bytes_in_use)
{
    check_program(host_start(PRELOAD "/usr/bin/python3 -c 'import sys, json\n"
                                     "data = [bytes(600 + i %% 3000) for i in range(20000)]\n"
                                     "del data[::3]\n"
                                     "big = bytearray(5 << 20)\n"
                                     "print(\"ready\", flush=True); sys.stdin.read()'"),
                  20 * MIB);
}
END_TEST

START_TEST(a_dump_of_perl_has_the_bytes_in_use)
{
    check_program(host_start(PRELOAD "perl -e '$| = 1; $h{$_} = \"x\" x (300 + $_ %% 900) for "
                                     "1..30000; delete $h{$_ * 3} for 1..9000; "
                                     "print \"ready\\n\"; <STDIN>'"),
                  10 * MIB);
}
END_TEST

START_TEST(a_dump_of_node_has_the_bytes_in_use)
{
    check_program(host_start(PRELOAD "node -e 'globalThis.kept = Array.from({length: 3000}, (_, i) "
                                     "=> Buffer.alloc(i %% 100 ? 9000 : 500000, 1)); "
                                     "setTimeout(() => console.log(\"ready\"), 300); "
                                     "process.stdin.resume()'"),
                  30 * MIB);
}
END_TEST

START_TEST(a_dump_of_a_jvm_has_the_bytes_in_use)
{
    shell("echo 'class Main { static Object[] kept = new Object[1000]; "
          "public static void main(String[] a) throws Exception { for (int i = 0; i < 1000; i++) "
          "kept[i] = java.nio.ByteBuffer.allocateDirect(30000); System.out.println(\"ready\"); "
          "System.in.read(); } }' >Main.java");
    /* A compiler's scratch memory would change between the two readings. */
    check_program(host_start(PRELOAD "java -Xint -XX:-UsePerfData Main.java"), 30 * MIB);
}
END_TEST

/* Each slot points to a block, and a thread holds at most one more, or the two halves of one that
 * it is aligning. */
static void check_busy_dump(const json_t *result, int64_t others)
{
    ck_assert_int_ge(figure(result, "blocks"), others + 240);
    ck_assert_int_le(figure(result, "blocks"), others + 240 + 12);
    const json_t *notes = json_object_get(result, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        assert_contains(json_string_value(json_array_get(notes, i)), "may have been changing");
    }
}

START_TEST(two_hundred_dumps_of_six_allocating_threads_are_all_consistent)
{
    struct host host = host_start("MALLOC_MMAP_THRESHOLD_=131072 " PRELOAD HOSTS "six_threads");
    /* Each thread adds its table of TLS blocks. */
    int64_t others = figure(ask(host.pid, "heap_dump /dev/null"), "blocks") + 6;
    ck_assert_str_eq(host_ask(&host, "start"), "started");
    for (int i = 0; i < 200; i++) {
        check_busy_dump(ask(host.pid, "heap_dump out.hprof --overwrite --no-types"), others);
        /* The name of a static field is in the file only if that slot points to a block. */
        ck_assert_str_eq(shell("head -c 1M out.hprof | grep -aoF slots+0x | wc -l").out, "239\n");
    }
    ck_assert_int_eq(host_finish(&host), 0);
    struct seen_dump dump = visualvm_read_shallow("out.hprof");
    ck_assert_int_eq(seen_root(&dump, "global.slots")->pointers, 240);
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_dump_of_python_has_the_bytes_in_use, a_dump_of_perl_has_the_bytes_in_use,
                     a_dump_of_node_has_the_bytes_in_use, a_dump_of_a_jvm_has_the_bytes_in_use,
                     two_hundred_dumps_of_six_allocating_threads_are_all_consistent);
}
