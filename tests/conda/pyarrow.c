/* The mimalloc inside Arrow's library is walked. The argument is a python that has pyarrow. */
#include "tests/support/results.h"

static const char *python;

static int64_t arrows_bytes(const json_t *result)
{
    const json_t *heaps = json_object_get(result, "heaps");
    for (size_t i = 0; i < json_array_size(heaps); i++) {
        const json_t *heap = json_array_get(heaps, i);
        if (strcmp(json_get_text(heap, "allocator"), "mimalloc") == 0 &&
            strstr(json_get_text(heap, "module"), "libarrow") != NULL) {
            return figure(heap, "bytes");
        }
    }
    ck_abort_msg("%s", shown(result));
}

/* Arrow counts the sizes that it asked for, and these lie just under a size class. */
START_TEST(the_buffers_add_up_to_arrows_own_count)
{
    struct host host = host_start(
        "%s -c 'import pyarrow, sys\n"
        "kept = [pyarrow.allocate_buffer(size) for size in [4000, 65000, 1040000] * 100]\n"
        "del kept[::2]\n"
        "kept += [pyarrow.repeat(7, 1 << 23)]\n"
        "print(\"ready\", flush=True)\n"
        "for line in sys.stdin: print(pyarrow.total_allocated_bytes(), flush=True)'",
        python);
    int64_t bytes = host_number(&host, "bytes");
    ck_assert_int_gt(bytes, 100000000);
    assert_near(arrows_bytes(ask(host.pid, "heap_histogram --outside")), bytes, bytes / 20);
    json_t *leaks = ask(host.pid, "leaks");
    assert_near(arrows_bytes(leaks), bytes, bytes / 20);
    ck_assert_int_eq(figure(leaks, "leaked_blocks"), 0);
}

START_TEST(the_profile_has_what_arrow_counts)
{
    struct host host = host_start(
        "%s -c 'import pyarrow, sys\n"
        "kept = []\n"
        "print(\"ready\", flush=True)\n"
        "for line in sys.stdin:\n"
        "    kept += [pyarrow.allocate_buffer(size) for size in [0, 4096, 1 << 20] * 50]\n"
        "    kept += [pyarrow.array(iter(range(1000000)))]\n"
        "    del kept[:100:2]\n"
        "    print(pyarrow.total_allocated_bytes(), flush=True)'",
        python);
    ask(host.pid, "profile_start --interval 64k");
    int64_t bytes = host_number(&host, "fill");
    json_t *dump = ask(host.pid, "profile_dump --top 100000");
    const json_t *heap = find_entry(dump, "linked_heaps", "allocator", "mimalloc");
    ck_assert_str_eq(json_get_text(heap, "recorded"), "blocks");
    const json_t *sites = json_object_get(dump, "sites");
    int64_t in_pool = 0;
    for (size_t i = 0; i < json_array_size(sites); i++) {
        const json_t *site = json_array_get(sites, i);
        const json_t *first = json_array_get(json_object_get(site, "frames"), 0);
        bool is_buffer = strstr(json_get_text(first, "function"), "arrow::PoolBuffer::") != NULL;
        in_pool += is_buffer ? figure(site, "live_bytes") : 0;
    }
    assert_near(in_pool, bytes, bytes / 20);
    ask(host.pid, "profile_stop");
    ck_assert_int_gt(host_number(&host, "fill"), bytes);
}

/* Neither allocator records the size that was asked for. These lie just over a size class, so the
 * blocks are a seventh more than Arrow counts, and equal what mimalloc says of the same buffers. */
START_TEST(the_excess_over_arrows_count_is_mimallocs_rounding)
{
    struct host host = host_start(
        "%s -c 'import ctypes, pyarrow, subprocess, sys\n"
        "kept = [pyarrow.allocate_buffer(57400) for _ in range(3820)]\n"
        "line = next(line for line in open(\"/proc/self/maps\") if \"/libarrow.so\" in line)\n"
        "names = subprocess.check_output([\"nm\", line.split()[-1]], text=True).split()\n"
        "offset = int(names[names.index(\"mi_usable_size\") - 2], 16)\n"
        "size_of = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)"
        "(int(line.split(\"-\")[0], 16) + offset)\n"
        "print(\"ready\", flush=True)\n"
        "for line in sys.stdin: print(pyarrow.total_allocated_bytes() if \"asked\" in line else "
        "sum(size_of(buffer.address) for buffer in kept), flush=True)'",
        python);
    int64_t listed = arrows_bytes(ask(host.pid, "heaps"));
    ck_assert_int_eq(listed, host_number(&host, "usable"));
    ck_assert_int_gt(listed, host_number(&host, "asked") / 10 * 11);
}

/* The rounding of a large block is never written. */
START_TEST(what_is_resident_of_jemallocs_blocks_is_arrows_count)
{
    struct host host = host_start("ARROW_DEFAULT_MEMORY_POOL=jemalloc %s -c 'import pyarrow, sys\n"
                                  "kept = [pyarrow.repeat(7, 137000) for _ in range(200)]\n"
                                  "print(\"ready\", flush=True)\n"
                                  "for line in sys.stdin: "
                                  "print(pyarrow.total_allocated_bytes(), flush=True)'",
                                  python);
    int64_t bytes = host_number(&host, "bytes");
    json_t *heap = find_entry(ask(host.pid, "heaps"), "heaps", "allocator", "jemalloc");
    ck_assert_int_eq(figure(heap, "bytes"), 200 * INT64_C(1310720));
    assert_near(part(heap, "resident", "in_use_bytes"), bytes, bytes / 50);
}

int main(int argc, char **argv)
{
    python = argc > 1 ? argv[1] : "python3";
    return RUN_TESTS(the_buffers_add_up_to_arrows_own_count, the_profile_has_what_arrow_counts,
                     the_excess_over_arrows_count_is_mimallocs_rounding,
                     what_is_resident_of_jemallocs_blocks_is_arrows_count);
}
