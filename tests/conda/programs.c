/* Programs that bring their own allocator, as conda-forge builds them. With their data filled in,
 * the figures agree with their own, and a trim gives back what their own call does. The argument is
 * the folder that has an environment for each.
 */
#include <signal.h>
#include <stdlib.h>

#include "common/array.h"
#include "common/units.h"
#include "tests/support/allocators.h"

static const char *conda;

static const json_t *find_allocator(const json_t *result, const char *name)
{
    const json_t *others = json_object_get(result, "other_allocators");
    for (size_t i = 0; i < json_array_size(others); i++) {
        const json_t *allocator = json_object_get(json_array_get(others, i), "allocator");
        if (strcmp(json_get_text(allocator, "name"), name) == 0) {
            return json_array_get(others, i);
        }
    }
    ck_abort_msg("no %s in %s", name, shown(result));
}

static int64_t anonymous_bytes(pid_t pid)
{
    return kernel_figure(pid, "smaps_rollup", "Anonymous");
}

/* Of all the anonymous memory that is not a stack, the listed heaps must have nine tenths. */
static int64_t listed_bytes(pid_t pid, const char *allocator)
{
    const json_t *result = ask(pid, "heap_histogram");
    ck_assert_msg(strcmp(json_get_text(result, "coverage"), "complete") == 0, "%s",
                  notes_of(result));
    ck_assert_int_lt(figure(result, "unexamined_bytes"), anonymous_bytes(pid) / 10);
    return figure(find_entry(result, "heaps", "allocator", allocator), "bytes");
}

static int64_t trim(pid_t pid)
{
    int64_t before = anonymous_bytes(pid);
    ask(pid, "trim");
    return before - anonymous_bytes(pid);
}

/* The program's own call comes second, and must find less than a tenth left. */
static void assert_little_is_left(const char *program, int64_t ours, int64_t left)
{
    printf("%s: trim gave back %.1f MiB, and its own call then %.1f\n", program, (double)ours / MIB,
           (double)left / MIB);
    ck_assert_int_gt(ours, 20 * MIB);
    ck_assert_int_le(left, ours / 9);
}

static void assert_agree(const char *program, int64_t ours, int64_t own)
{
    printf("%s: %.2f%% of its own %.1f MiB\n", program, 100.0 * (double)ours / (double)own,
           (double)own / MIB);
    assert_near(ours, own, own / 20);
}

static void check_key_store(const char *name)
{
    struct host host = host_spawn("JE_MALLOC_CONF=dirty_decay_ms:-1 %s/%s/bin/%s --port 0 "
                                  "--unixsocket socket --logfile log --save '' "
                                  "--enable-debug-command yes --jemalloc-bg-thread no",
                                  conda, name, name);
    eventually(shell("redis-cli -s socket ping").status == 0);
    shell("redis-cli -s socket debug populate 200000 kept 300");
    shell("redis-cli -s socket -n 1 debug populate 200000 dropped 1000");
    shell("redis-cli -s socket -n 1 eval 'for i = 0, 199999 do "
          "redis.call(\"del\", \"dropped:\" .. i) end' 0");
    int64_t own = atol(shell("redis-cli -s socket info memory | sed -n s/^used_memory://p").out);
    assert_agree(name, listed_bytes(host.pid, "jemalloc"), own);
    assert_agree(name,
                 figure(find_allocator(ask(host.pid, "malloc_info"), "jemalloc"), "in_use_bytes"),
                 own);
    assert_contains(hpcmd("%d malloc_info", host.pid).out, text(" in %.5s", name));
    int64_t released = trim(host.pid);
    int64_t before = anonymous_bytes(host.pid);
    assert_contains(shell("redis-cli -s socket memory purge").out, "OK");
    assert_little_is_left(name, released, before - anonymous_bytes(host.pid));
    kill(host.pid, SIGKILL);
}

START_TEST(valkey_and_redis_have_jemalloc_under_a_prefix)
{
    check_key_store("valkey-server");
    check_key_store("redis-server");
}

START_TEST(arrows_two_allocators_have_only_local_symbols)
{
    static const char *const pools[] = {"mimalloc", "jemalloc"};
    for (size_t i = 0; i < COUNT_OF(pools); i++) {
        struct host host = host_start("ARROW_DEFAULT_MEMORY_POOL=%s MIMALLOC_PURGE_DELAY=600000 "
                                      "%s/pyarrow-core/bin/python -uc 'import pyarrow, sys\n"
                                      "pyarrow.jemalloc_set_decay_ms(-1)\n"
                                      "kept = [pyarrow.repeat(7, 1 << 17) for _ in range(400)]\n"
                                      "del kept[100:]\n"
                                      "print(\"ready\")\n"
                                      "for line in sys.stdin:\n"
                                      "    pyarrow.default_memory_pool().release_unused()\n"
                                      "    print(pyarrow.total_allocated_bytes())'",
                                      pools[i], conda);
        find_allocator(ask(host.pid, "malloc_info"), pools[i]);
        int64_t released = trim(host.pid);
        int64_t before = anonymous_bytes(host.pid);
        ck_assert_int_gt(host_number(&host, "release"), 100 * MIB - 1);
        assert_little_is_left(text("pyarrow on %s", pools[i]), released,
                              before - anonymous_bytes(host.pid));
        ck_assert_int_eq(figure(ask(host.pid, "leaks"), "leaked_blocks"), 0);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(polars_has_a_stripped_jemalloc_in_a_module_that_is_opened_later)
{
    struct host host =
        host_start("%s/polars/bin/python -uc 'import sys\n"
                   "print(\"ready\"); sys.stdin.readline()\n"
                   "import polars\n"
                   "kept = [polars.int_range(0, 1000000, eager=True) for _ in range(40)]\n"
                   "del kept[30:]\n"
                   "print(sum(series.estimated_size() for series in kept)); sys.stdin.read()'",
                   conda);
    ck_assert_ptr_null(json_object_get(ask(host.pid, "malloc_info"), "other_allocators"));
    int64_t own = host_number(&host, "fill");
    assert_agree("polars", listed_bytes(host.pid, "jemalloc"), own);
    const json_t *info = find_allocator(ask(host.pid, "malloc_info"), "jemalloc");
    assert_agree("polars", part(info, "own", "active_bytes"), own);
    ask(host.pid, "trim");
    info = find_allocator(ask(host.pid, "malloc_info"), "jemalloc");
    ck_assert_int_eq(part(info, "own", "dirty_bytes") + part(info, "own", "muzzy_bytes"), 0);
    ck_assert_int_eq(host_finish(&host), 0);
}

static void tell_server(struct host *host, const char *members)
{
    const char *message = text("{\"jsonrpc\":\"2.0\",%s}", members);
    fprintf(host->input, "Content-Length: %zu\r\n\r\n%s", strlen(message), message);
    fflush(host->input);
}

START_TEST(ruff_has_a_stripped_jemalloc_without_statistics)
{
    enum {
        DOCUMENTS = 200,
        DOCUMENT_BYTES = 250000
    };
    struct host host = host_spawn("%s/ruff/bin/ruff server >replies 2>log", conda);
    tell_server(&host, "\"id\":1,\"method\":\"initialize\",\"params\":{\"capabilities\":{}}");
    tell_server(&host, "\"method\":\"initialized\",\"params\":{}");
    for (int i = 0; i < DOCUMENTS; i++) {
        tell_server(&host, text("\"method\":\"textDocument/didOpen\",\"params\":{\"textDocument\":{"
                                "\"uri\":\"file:///absent/%d.py\",\"languageId\":\"python\","
                                "\"version\":1,\"text\":\"#%*s\"}}",
                                i, DOCUMENT_BYTES, ""));
    }
    tell_server(&host, "\"id\":4242,\"method\":\"unknown\"");
    eventually(shell("grep -q '\"id\":4242' replies").status == 0);
    int64_t listed = listed_bytes(host.pid, "jemalloc");
    ck_assert_int_ge(listed, (int64_t)DOCUMENTS * DOCUMENT_BYTES);
    const json_t *info = find_allocator(ask(host.pid, "malloc_info"), "jemalloc");
    ck_assert_ptr_null(json_object_get(info, "in_use_bytes"));
    assert_near(part(info, "own", "active_bytes"), listed, listed / 10);
    ask(host.pid, "trim");
    info = find_allocator(ask(host.pid, "malloc_info"), "jemalloc");
    ck_assert_int_eq(part(info, "own", "dirty_bytes"), 0);
    kill(host.pid, SIGKILL);
}

START_TEST(jemalloc_4_is_trimmed_by_what_the_dry_run_predicts)
{
    struct host host = host_start(
        "MALLOC_CONF=lg_dirty_mult:-1 LD_PRELOAD=%s/jemalloc4/lib/libjemalloc.so.2 " HOSTS
        "plugged",
        conda);
    host_ask(&host, "libjemalloc.so.2 malloc free");
    int64_t predicted = figure(ask(host.pid, "trim --dry-run"), "reclaimable_bytes");
    assert_near(predicted, 56 * MIB, 2 * MIB);
    assert_near(trim(host.pid), predicted, 2 * MIB);
    ck_assert_int_eq(host_finish(&host), 0);
}

int main(int argc, char **argv)
{
    conda = argc > 1 ? argv[1] : BUILD_DIR "/conda";
    return RUN_TESTS(valkey_and_redis_have_jemalloc_under_a_prefix,
                     arrows_two_allocators_have_only_local_symbols,
                     polars_has_a_stripped_jemalloc_in_a_module_that_is_opened_later,
                     jemalloc_4_is_trimmed_by_what_the_dry_run_predicts,
                     ruff_has_a_stripped_jemalloc_without_statistics);
}
