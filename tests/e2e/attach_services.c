/* Debian's servers answer every command under load, and go on serving correctly. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/attaching.h"
#include "tests/support/services.h"

static void examine(pid_t pid, const char *allocator)
{
    struct outcome first = hpcmd("%d native_stats", pid);
    ck_assert_msg(first.status == 0, "%s", first.err);
    assert_contains(first.err, "attached to process");
    attaching_run_every_command(pid, strcmp(allocator, "glibc") == 0);
    const json_t *info = parse(hpcmd("%d malloc_info --json", pid).out);
    const json_t *error = json_object_get(info, "error");
    assert_contains(error != NULL ? json_get_text(error, "message")
                                  : json_get_text(json_object_get(info, "allocator"), "name"),
                    allocator);
    ask(pid, "detach");
    ask(pid, "native_stats");
}

static void finish(struct service *service)
{
    service_check_load(service);
    service_stop(service);
}

static void examine_under_load(struct service service, const char *allocator)
{
    service_start_load(&service);
    examine(service.pid, allocator);
    finish(&service);
}

START_TEST(nginx_serves_and_reloads)
{
    struct service nginx = service_start_nginx();
    service_start_load(&nginx);
    pid_t worker = service_find_child(&nginx, "worker process");
    ck_assert_int_eq(kernel_figure(worker, "status", "Uid"), 65534);
    examine(nginx.pid, "glibc");
    examine(worker, "glibc");
    service_check_load(&nginx);
    ck_assert_str_eq(shell("cat log").out, "");

    /* The new worker is a copy of a master with an agent. */
    kill(nginx.pid, SIGHUP);
    eventually(kill(worker, 0) != 0);
    service_start_load(&nginx);
    examine(service_find_child(&nginx, "worker process"), "glibc");
    finish(&nginx);
}

START_TEST(postgres_keeps_its_sessions_and_its_balances)
{
    struct service postgres = service_start_postgres();
    service_start_load(&postgres);
    struct host session = host_spawn("psql -XAt -h \"$PWD\" -p 5432 -U tester postgres");
    const char *backend = host_ask(&session, "select pg_backend_pid();");
    examine(atoi(backend), "glibc");
    examine(postgres.pid, "glibc");
    examine(service_find_child(&postgres, "walwriter"), "glibc");
    ck_assert_str_eq(host_ask(&session, "select pg_backend_pid();"), backend);
    ck_assert_int_eq(host_finish(&session), 0);
    finish(&postgres);
    ck_assert_str_eq(shell("grep -E 'PANIC|WARNING|terminated by' log").out, "");
    assert_contains(shell("cat log").out, "database system is shut down");
}

START_TEST(memcached_keeps_serving)
{
    examine_under_load(service_start_memcached(), "glibc");
}

START_TEST(daemonized_redis_keeps_serving_and_saves)
{
    struct service redis = service_start_redis();
    service_start_load(&redis);
    examine(redis.pid, "jemalloc");
    ck_assert_int_eq(shell("redis-cli -s socket bgsave").status, 0);
    eventually(strstr(shell("cat log").out, "Background saving terminated with success") != NULL);
    finish(&redis);
}

START_TEST(python_and_its_pool_keep_serving)
{
    struct service python = service_start_python();
    service_start_load(&python);
    examine(service_find_child(&python, "sums.py"), "glibc");
    examine(python.pid, "glibc");
    finish(&python);
}

START_TEST(node_keeps_serving)
{
    examine_under_load(service_start_node(), "glibc");
}

START_TEST(a_jvm_keeps_serving)
{
    examine_under_load(service_start_java(), "glibc");
}

int main(void)
{
    return RUN_TESTS(nginx_serves_and_reloads, postgres_keeps_its_sessions_and_its_balances,
                     memcached_keeps_serving, daemonized_redis_keeps_serving_and_saves,
                     python_and_its_pool_keep_serving, node_keeps_serving, a_jvm_keeps_serving);
}
