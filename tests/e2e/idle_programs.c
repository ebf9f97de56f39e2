/* Programs that were not written for the test, attached and preloaded. */
#include <signal.h>
#include <stdlib.h>

#include "tests/support/results.h"

/* The agent's folder may be closed to other users, so they get a copy. */
static const char *const environments[] = {"", "LD_PRELOAD=$PWD/libhpcmd.so "};

#define POSTGRES                                                                                   \
    "setpriv --reuid nobody --regid nogroup --clear-groups env %s/usr/lib/postgresql/*/bin/"

static void prepare(void)
{
    ck_assert_int_eq(shell("cp " AGENT " libhpcmd.so").status, 0);
}

/* `lost_bytes` is the one block that a program is known to lose, if it is not 0. Any stale word
 * can hide that block, and which there are depends on the machine's libraries. */
static void check_leaks(pid_t pid, int64_t lost_bytes)
{
    json_t *result = ask(pid, "leaks");
    int64_t blocks = figure(result, "leaked_blocks");
    ck_assert_msg(blocks <= (lost_bytes > 0 ? 1 : 0) &&
                      figure(result, "leaked_bytes") == blocks * lost_bytes,
                  "%s", shown(result));
    ck_assert_int_gt(figure(result, "blocks"), 20);
    result = ask(pid, "diagnose");
    ck_assert_int_gt(json_array_size(json_object_get(result, "findings")), 0);
    ck_assert_ptr_null(find_entry(result, "findings", "kind", "leak"));
}

static void check_interpreter(const char *command)
{
    prepare();
    for (size_t i = 0; i < 2; i++) {
        struct host host = host_start("%s%s", environments[i], command);
        check_leaks(host.pid, 0);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

/* `probe` succeeds once the server serves. */
static void check_server(struct host server, const char *probe, int64_t lost_bytes)
{
    eventually(shell("%s", probe).status == 0);
    check_leaks(server.pid, lost_bytes);
    ck_assert_int_eq(shell("%s", probe).status, 0);
    kill(server.pid, SIGTERM);
    ck_assert_int_eq(host_finish(&server), 0);
}

START_TEST(blocks_that_only_pythons_pools_hold_are_no_leaks)
{
    check_interpreter("/usr/bin/python3 -c 'import sys, json\n"
                      "data = [[i] * 100 for i in range(5000)]\n"
                      "print(\"ready\", flush=True); sys.stdin.read()'");
}
END_TEST

START_TEST(blocks_that_only_v8s_unforked_heap_holds_are_no_leaks)
{
    check_interpreter("node --single-threaded -e 'setTimeout(() => console.log(\"ready\"), 100); "
                      "process.stdin.resume()'");
}
END_TEST

START_TEST(nginx_has_no_leak)
{
    prepare();
    shell("echo \"daemon off; master_process off; pid $PWD/pid; events {} http { access_log off; "
          "server { listen unix:$PWD/socket; return 200; } }\" >nginx.conf");
    for (size_t i = 0; i < 2; i++) {
        check_server(host_spawn("%s/usr/sbin/nginx -e stderr -c $PWD/nginx.conf", environments[i]),
                     "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | socat - UNIX:socket | grep 200", 0);
        shell("rm -f socket");
    }
}
END_TEST

START_TEST(memcached_has_no_leak)
{
    prepare();
    for (size_t i = 0; i < 2; i++) {
        check_server(host_spawn("%smemcached -u nobody -s $PWD/socket", environments[i]),
                     "printf 'set a 0 0 1\\r\\nx\\r\\n' | socat - UNIX:socket | grep STORED", 0);
    }
}
END_TEST

/* save_ps_display_args() copies the array `environ`, and a later setenv() replaces that copy.
 * Valgrind reports it as definitely lost too, and a copy of the argument of -D, hence PGDATA. */
START_TEST(postgresql_loses_only_its_copy_of_environ)
{
    prepare();
    setenv("PGDATA", "data", 1);
    struct outcome made = shell(POSTGRES "initdb --no-sync", "");
    ck_assert_msg(made.status == 0, "this test needs root and PostgreSQL: %s", made.err);
    for (size_t i = 0; i < 2; i++) {
        int64_t variables =
            atol(shell("exec env %senv -0 | tr -cd '\\0' | wc -c", environments[i]).out);
        /* With the closing NULL. glibc's usable sizes are odd numbers of words. */
        int64_t lost_bytes = ((variables + 1) | 1) * 8;
        check_server(
            host_spawn(POSTGRES "postgres -F -k $PWD -c listen_addresses= 2>log", environments[i]),
            "/usr/lib/postgresql/*/bin/pg_isready -h $PWD", lost_bytes);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(blocks_that_only_pythons_pools_hold_are_no_leaks,
                     blocks_that_only_v8s_unforked_heap_holds_are_no_leaks, nginx_has_no_leak,
                     memcached_has_no_leak, postgresql_loses_only_its_copy_of_environ);
}
