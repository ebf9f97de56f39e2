/* Debian's servers as a whole, under load, with a leak planted in one worker. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/support/results.h"
#include "tests/support/services.h"

enum {
    PLANTED_BYTES = 4 << 20,
    ATTEMPTS = 20
};

static char *list_family(pid_t parent)
{
    return shell("echo %d $(cat /proc/%d/task/*/children)", parent, parent).out;
}

static int count_family(pid_t parent)
{
    return atoi(shell("cat /proc/%d/task/*/children | wc -w", parent).out) + 1;
}

/* Read by this process, since any other that runs takes a share of the libraries. */
static int64_t kernels_sum(const char *family)
{
    int64_t bytes = 0;
    char *rest = NULL;
    for (pid_t pid = 0; (pid = (pid_t)strtol(family, &rest, 10)) != 0; family = rest) {
        bytes += kernel_figure(pid, "smaps_rollup", "Pss");
    }
    return bytes;
}

static void check_leak_is_first(const json_t *verdict, pid_t worker)
{
    const json_t *first = json_array_get(json_object_get(verdict, "findings"), 0);
    ck_assert_msg(strcmp(json_get_text(first, "kind"), "leak") == 0, "%s",
                  shown(json_object_get(verdict, "findings")));
    ck_assert_int_eq(figure(first, "pid"), worker);
    ck_assert(json_get_flag(first, "is_outlier"));
    assert_near(figure(first, "bytes"), PLANTED_BYTES, PLANTED_BYTES / 10);
}

/* A process's share of a library depends on who else on the machine maps it just then. Such a
 * process can start or end between the two readings, so it may take a few attempts. */
static json_t *check_total(pid_t parent)
{
    for (int attempt = 1;; attempt++) {
        const char *family = list_family(parent);
        struct outcome outcome = hpcmd("%d diagnose --tree --json", parent);
        json_t *verdict = parse(outcome.out);
        ck_assert_msg(outcome.status == 0, "%.600s", strstr(outcome.out, "\"error\""));
        int64_t kernel_bytes = kernels_sum(family);
        int64_t bytes = figure(verdict, "pss_bytes");
        printf("PSS %lld, the kernel's sum %lld, RSS added up %lld\n", (long long)bytes,
               (long long)kernel_bytes, (long long)figure(verdict, "rss_sum_bytes"));
        fflush(stdout);
        if (llabs(bytes - kernel_bytes) <= kernel_bytes / 50) {
            return verdict;
        }
        ck_assert_int_lt(attempt, ATTEMPTS);
    }
}

static struct service start_with_cue(struct service (*start)(void))
{
    ck_assert_int_eq(shell("cp " HOSTS "leak_on_cue cue.so && chmod a+rx cue.so").status, 0);
    setenv("CUE_FOLDER", get_current_dir_name(), 1);
    setenv("LD_PRELOAD", text("%s/cue.so", get_current_dir_name()), 1);
    struct service service = start();
    unsetenv("LD_PRELOAD");
    return service;
}

static void plant_leak(pid_t worker)
{
    shell("touch leak.%d && chown nobody leak.%d", worker, worker);
    eventually(access(text("leak.%d", worker), F_OK) != 0);
}

START_TEST(nginx_is_one_service)
{
    /* Each curl of the load would take a tenth off nginx's PSS, by sharing its libraries. */
    shell("mkdir lib && cp $(ldd /usr/sbin/nginx | awk '/=>/ && !/libc.so/ { print $3 }') lib");
    setenv("LD_LIBRARY_PATH", text("%s/lib", get_current_dir_name()), 1);
    struct service nginx = start_with_cue(service_start_nginx);
    unsetenv("LD_LIBRARY_PATH");
    pid_t first = service_find_child(&nginx, "worker process");
    shell("echo 'worker_processes 3;' >>nginx.conf");
    kill(nginx.pid, SIGHUP);
    eventually(kill(first, 0) != 0 && count_family(nginx.pid) == 4);
    pid_t worker = service_find_child(&nginx, "worker process");
    plant_leak(worker);
    service_start_load(&nginx);
    json_t *verdict = check_total(nginx.pid);
    check_leak_is_first(verdict, worker);
    ck_assert_int_eq(json_array_size(json_object_get(verdict, "processes")), 4);
    ck_assert_ptr_nonnull(find_entry(verdict, "processes", "title", "nginx: worker process"));
    service_check_load(&nginx);
    service_stop(&nginx);
}

START_TEST(postgres_is_one_service)
{
    struct service postgres = start_with_cue(service_start_postgres);
    const char *psql = "psql -XAtq -h \"$PWD\" -p 5432 -U tester postgres";
    struct host session = host_spawn("%s", psql);
    /* A worker that ends midway would be a failure, so none may come and go. */
    host_ask(&session, "alter system set autovacuum = off; select pg_reload_conf();");
    pid_t backend = (pid_t)host_number(&session, "select pg_backend_pid();");
    plant_leak(backend);
    struct host load = host_spawn("%s", psql);
    host_ask(&load, "select count(*) from pgbench_accounts;");
    fprintf(load.input, "\\o /dev/null\nselect sum(abalance) from pgbench_accounts \\watch 0.1\n");
    fflush(load.input);
    eventually(host_number(&session, "select count(*) from pg_stat_activity "
                                     "where backend_type ~ 'autovacuum';") == 0);

    json_t *verdict = check_total(postgres.pid);
    check_leak_is_first(verdict, backend);
    const json_t *shared = find_entry(verdict, "findings", "summary", "shared memory");
    ck_assert_ptr_nonnull(shared);
    ck_assert_int_le(figure(shared, "bytes"),
                     host_number(&session, "select pg_size_bytes(current_setting("
                                           "'shared_memory_size'));"));
    ck_assert_int_eq(waitpid(load.pid, NULL, WNOHANG), 0);
    ck_assert_str_eq(shell("grep -E 'PANIC|ERROR|terminated by' log").out, "");
    kill(load.pid, SIGKILL);
    ck_assert_int_eq(host_finish(&session), 0);
    service_stop(&postgres);
}

START_TEST(gunicorn_is_one_service)
{
    struct service gunicorn = service_start_gunicorn();
    eventually(count_family(gunicorn.pid) == 4);
    pid_t worker =
        atoi(shell("curl -q -sS --noproxy '*' --unix-socket socket http://localhost/leak").out);
    service_start_load(&gunicorn);
    json_t *verdict = check_total(gunicorn.pid);
    service_check_load(&gunicorn);
    check_leak_is_first(verdict, worker);
    ck_assert_int_gt(figure(verdict, "rss_sum_bytes"), 2 * figure(verdict, "pss_bytes"));
    int64_t found_bytes = 0;
    const json_t *findings = json_object_get(verdict, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        found_bytes += figure(json_array_get(findings, i), "bytes");
    }
    ck_assert_int_gt(found_bytes, 48 << 20);
    ck_assert_int_le(found_bytes, figure(verdict, "pss_bytes"));
    service_stop(&gunicorn);
}

int main(void)
{
    return RUN_TESTS(nginx_is_one_service, postgres_is_one_service, gunicorn_is_one_service);
}
