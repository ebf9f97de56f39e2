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

int main(int argc, char **argv)
{
    python = argc > 1 ? argv[1] : "python3";
    return RUN_TESTS(the_buffers_add_up_to_arrows_own_count, the_profile_has_what_arrow_counts);
}
