/* holders and analyze on a C++ program that counts what each of its variables holds. */
/* also: sanitized */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/support/agent_dump.h"
#include "tests/support/made_heap.h"

/* Without AVX-512's upper registers, which the host does not clear, no stale pointer is left. */
#define ENVIRONMENT "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512VL,-AVX512F " PRELOAD
#define WORKER "w\xc3\xb6rker\xf0\x9f\x94\xa5"

static struct host start(void)
{
    return host_start(ENVIRONMENT HOSTS "holdings");
}

static int64_t own_bytes(struct host *host, const char *account)
{
    return strtoll(host_ask(host, account), NULL, 10);
}

static void assert_retains(struct host *host, const char *account, const json_t *holder)
{
    ck_assert_str_eq(text("%s %" PRId64 " %" PRId64, account, figure(holder, "retained_bytes"),
                          figure(holder, "retained_blocks")),
                     text("%s %s", account, host_ask(host, account)));
}

static void assert_same(json_t *left, json_t *right, const char *key)
{
    ck_assert_ptr_nonnull(json_object_get(left, key));
    ck_assert_msg(json_equal(json_object_get(left, key), json_object_get(right, key)),
                  "%s: %.1500s\nbut %.1500s", key,
                  json_dumps(json_object_get(left, key), JSON_ENCODE_ANY),
                  json_dumps(json_object_get(right, key), JSON_ENCODE_ANY));
}

START_TEST(globals_retain_their_containers_though_threads_point_into_them)
{
    struct host host = start();
    json_t *result = ask(host.pid, "holders");
    const char *accounts[] = {"session_cache", "by_id", "backlog", "table"};
    for (size_t i = 0; i < COUNT_OF(accounts); i++) {
        json_t *holder = json_array_get(json_object_get(result, "holders"), i);
        ck_assert_str_eq(json_get_text(holder, "name"), accounts[i]);
        ck_assert_str_eq(json_get_text(holder, "kind"), "global");
        assert_retains(&host, accounts[i], holder);
    }
    json_t *cache = named(result, "holders", "session_cache");
    ck_assert_int_eq(figure(named(cache, "types", "Session"), "blocks"), 3000);
    ck_assert_str_eq(json_get_text(result, "coverage"), "complete");
    ck_assert(json_is_number(json_object_get(result, "pause_ms")));

    struct outcome top = hpcmd("%d holders --top 1", host.pid);
    assert_contains(top.out, text("session_cache retains %s in 9,000 blocks",
                                  units_bytes(own_bytes(&host, "session_cache")).text));
    ck_assert_ptr_null(strstr(top.out, "by_id"));
}
END_TEST

START_TEST(threads_shared_memory_and_leaks_make_up_the_rest)
{
    struct host host = start();
    json_t *result = ask(host.pid, "holders");
    json_t *shared = named(result, "holders", "Widget<script>");
    ck_assert_str_eq(json_get_text(shared, "kind"), "shared");
    assert_retains(&host, "shared", shared);
    named(shared, "held_by", "left_owner");
    named(shared, "held_by", "right_owner");
    ck_assert_ptr_null(strstr(notes_of(result), "no debug information"));
    assert_contains(hpcmd("%d holders --top 9", host.pid).out, "_owner share 97.7 KiB in 2 blocks");

    json_t *worker = named(result, "holders", WORKER);
    ck_assert_str_eq(json_get_text(worker, "kind"), "thread");
    ck_assert_int_eq(figure(json_array_get(json_object_get(worker, "types"), 0), "bytes"),
                     own_bytes(&host, "worker"));

    int64_t sum = own_bytes(&host, "leaked");
    int64_t shared_sum = 0;
    size_t i = 0;
    json_t *holder = NULL;
    json_array_foreach (json_object_get(result, "holders"), i, holder) {
        bool is_shared = strcmp(json_get_text(holder, "kind"), "shared") == 0;
        sum += figure(holder, "retained_bytes");
        shared_sum += is_shared ? figure(holder, "retained_bytes") : 0;
    }
    assert_contains(hpcmd("%d holders", host.pid).out,
                    text("Several roots lead to the other %s", units_bytes(shared_sum).text));
    ck_assert_int_eq(sum, figure(ask(host.pid, "heap_dump all.hprof"), "bytes"));
}
END_TEST

START_TEST(a_thread_that_holds_memory_has_the_kernels_id)
{
    struct host host = start();
    json_t *worker = named(ask(host.pid, "holders"), "holders", WORKER);
    ck_assert_str_eq(
        shell("cat /proc/%d/task/%" PRId64 "/comm", host.pid, figure(worker, "tid")).out,
        WORKER "\n");
}
END_TEST

START_TEST(in_a_stripped_program_a_containers_header_is_still_one_holder)
{
    ck_assert_int_eq(shell("strip -o bare " HOSTS "holdings").status, 0);
    struct host host = host_start(ENVIRONMENT "./bare");
    json_t *holders = json_object_get(ask(host.pid, "holders"), "holders");
    const char *accounts[] = {"session_cache", "by_id", "backlog"};
    for (size_t i = 0; i < COUNT_OF(accounts); i++) {
        json_t *holder = json_array_get(holders, i);
        assert_retains(&host, accounts[i], holder);
        const char *name = json_get_text(holder, "name");
        ck_assert_msg(strncmp(name, "bare+0x", 7) == 0, "%s", name);
        char *symbol = shell("nm " HOSTS "holdings | grep %s", accounts[i]).out;
        ck_assert_uint_lt(strtoull(name + 5, NULL, 16) - strtoull(symbol, NULL, 16), 24);
    }
}
END_TEST

static void read_addresses(struct host *host, const char *order, uint64_t addresses[3])
{
    char *line = host_ask(host, order);
    for (size_t i = 0; i < 3; i++) {
        addresses[i] = strtoull(line, &line, 16);
    }
}

START_TEST(a_path_is_the_shortest_chain_with_its_offsets)
{
    struct host host = start();
    uint64_t chain[3];
    read_addresses(&host, "chain", chain);
    const char *option = text("--path 0x%" PRIx64, chain[2] + 13);
    json_t *result = ask(host.pid, "holders %s", option);
    json_t *root = json_object_get(json_object_get(result, "path"), "root");
    json_t *steps = json_object_get(json_object_get(result, "path"), "steps");
    ck_assert_str_eq(json_get_text(root, "name"), "chain");
    ck_assert_int_eq(figure(root, "offset_bytes"), 16);
    ck_assert_uint_eq(json_array_size(steps), 3);
    for (size_t i = 0; i < 3; i++) {
        ck_assert_uint_eq(json_get_address(json_array_get(steps, i), "address"), chain[i]);
        ck_assert_uint_eq(json_get_figure(json_array_get(steps, i), "offset_bytes"),
                          i < 2 ? 24 : FIGURE_UNKNOWN);
    }
    assert_contains(hpcmd("%d holders %s", host.pid, option).out,
                    text("+0x18  0x%" PRIx64, chain[2]));
    ask(host.pid, "heap_dump path.hprof");
    assert_same(result, analyzed(text("path.hprof %s", option)), "path");
}
END_TEST

START_TEST(a_path_says_so_when_a_block_is_leaked_or_there_is_none)
{
    struct host host = start();
    uint64_t lost[3];
    read_addresses(&host, "lost", lost);
    assert_contains(hpcmd("%d holders --path %" PRIu64, host.pid, lost[0]).out,
                    "is leaked: no root leads to it");
    json_t *path = json_object_get(ask(host.pid, "holders --path %" PRIu64, lost[2]), "path");
    ck_assert(json_get_flag(path, "leaked"));
    ck_assert_uint_eq(
        json_get_address(json_array_get(json_object_get(path, "steps"), 0), "address"), lost[0]);
    struct outcome none = hpcmd("%d holders --path %" PRIu64, host.pid, lost[0] - 1);
    ck_assert_int_eq(none.status, 1);
    assert_contains(none.err, "lies in no allocated block");
}
END_TEST

static void assert_as_live(struct host *host, const char *file)
{
    json_t *saved = analyzed(file);
    json_t *holders = ask(host->pid, "holders");
    assert_same(holders, saved, "holders");
    assert_same(holders, saved, "owners");
    assert_same(ask(host->pid, "heap_histogram --no-types"), analyzed(text("%s --no-types", file)),
                "types");
    assert_same(ask(host->pid, "leaks"), saved, "groups");
    ck_assert_int_eq(figure(saved, "leaked_bytes"), own_bytes(host, "leaked"));
}

START_TEST(a_dump_gives_the_same_answers_as_its_process)
{
    struct host host = start();
    ask(host.pid, "heap_dump plain.hprof");
    ask(host.pid, "heap_dump full.hprof.gz --contents");
    assert_as_live(&host, "plain.hprof");
    assert_as_live(&host, "full.hprof.gz");
    assert_as_live(&host, "- <full.hprof.gz");
}
END_TEST

START_TEST(a_dump_that_the_agent_wrote_gets_symbols_while_its_program_is_there)
{
    ck_assert_int_eq(shell("cp " HOSTS "holdings program").status, 0);
    struct host host = host_start(ENVIRONMENT "$PWD/program");
    agent_dump(host.pid, "raw.hprof");
    ck_assert_int_eq(shell("grep -q session_cache raw.hprof").status, 1);
    json_t *result = analyzed("raw.hprof");
    assert_retains(&host, "session_cache", named(result, "holders", "session_cache"));
    assert_same(ask(host.pid, "heap_histogram --no-types"), analyzed("raw.hprof --no-types"),
                "types");

    ck_assert_int_eq(shell("rm program && cp " HOSTS "idle program").status, 0);
    json_t *first = json_array_get(json_object_get(analyzed("raw.hprof"), "holders"), 0);
    assert_contains(json_get_text(first, "name"), "program+0x");
    assert_retains(&host, "session_cache", first);
    named(first, "types", "Session");
}
END_TEST

START_TEST(with_a_base_it_shows_what_grew_and_what_went)
{
    struct host host = start();
    int64_t cache = own_bytes(&host, "session_cache");
    int64_t table = own_bytes(&host, "table");
    ask(host.pid, "heap_dump base.hprof");
    host_ask(&host, "grow");
    ask(host.pid, "heap_dump now.hprof");
    cache = own_bytes(&host, "session_cache") - cache;

    json_t *result = analyzed("now.hprof base.hprof");
    json_t *growth = json_object_get(result, "holder_growth");
    ck_assert_uint_eq(json_array_size(growth), 2);
    ck_assert_str_eq(json_get_text(json_array_get(growth, 0), "name"), "session_cache");
    ck_assert_int_eq(figure(json_array_get(growth, 0), "retained_bytes_delta"), cache);
    ck_assert_int_eq(figure(named(result, "holder_growth", "table"), "retained_bytes_delta"),
                     -table);
    ck_assert_int_eq(figure(named(result, "types", "Session"), "blocks_delta"), 1000);
    ck_assert_int_eq(figure(result, "bytes_delta"), cache - table);
    assert_contains(hpcmd("analyze now.hprof base.hprof").out, "global  session_cache");
}
END_TEST

int main(void)
{
    return RUN_TESTS(globals_retain_their_containers_though_threads_point_into_them,
                     threads_shared_memory_and_leaks_make_up_the_rest,
                     a_thread_that_holds_memory_has_the_kernels_id,
                     in_a_stripped_program_a_containers_header_is_still_one_holder,
                     a_path_is_the_shortest_chain_with_its_offsets,
                     a_path_says_so_when_a_block_is_leaked_or_there_is_none,
                     a_dump_gives_the_same_answers_as_its_process,
                     a_dump_that_the_agent_wrote_gets_symbols_while_its_program_is_there,
                     with_a_base_it_shows_what_grew_and_what_went);
}
