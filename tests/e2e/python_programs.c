/* Debian's gunicorn, Flask and numpy, with a fault that the verdict must name. */
#include <stdlib.h>

#include "tests/support/python_host.h"

static const json_t *first_finding(pid_t pid, const char *options)
{
    return json_array_get(json_object_get(ask(pid, "diagnose %s", options), "findings"), 0);
}

START_TEST(the_cache_of_a_gunicorn_worker_is_the_first_finding)
{
    struct host server =
        host_spawn("PYTHONDONTWRITEBYTECODE=1 /usr/bin/gunicorn --bind unix:shop.sock --timeout 0 "
                   "--pythonpath " PYTHON_HOSTS " shop:application 2>log");
    eventually(shell("curl -sf --unix-socket shop.sock http://localhost/0").status == 0);
    must_run("curl -sf --unix-socket shop.sock 'http://localhost/[1-150]'");
    pid_t worker =
        (pid_t)strtol(shell("cat /proc/%d/task/%d/children", server.pid, server.pid).out, NULL, 10);
    const char *const sources[] = {"--outside", ""};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        const json_t *finding = first_finding(worker, sources[i]);
        ck_assert_str_eq(json_get_text(finding, "path"), "shop.PAGES");
        assert_near(figure(finding, "bytes"), 151 * 400 * 570, 151 * 400 * 57);
    }
    json_t *leaks = ask(worker, "leaks");
    /* After a fork, Python gives up its locks on purpose. */
    ck_assert_msg(figure(leaks, "leaked_bytes") < 1024 &&
                      strstr(shown(leaks), "reference_counted") == NULL,
                  "%s", shown(leaks));
    must_run("curl -sf --unix-socket shop.sock http://localhost/0");
}
END_TEST

START_TEST(numpys_buffers_belong_to_the_list_that_has_the_arrays)
{
    struct host host = python_start("OPENBLAS_NUM_THREADS=1 /usr/bin/python3");
    python_run(
        &host,
        "MIXED.extend(__import__('numpy').ones((240, 320, 3), 'u1')[10:] for _ in range(200))");
    const json_t *finding = first_finding(host.pid, "");
    ck_assert_str_eq(json_get_text(finding, "path"), "app.MIXED");
    assert_near(figure(finding, "bytes"), 200 * 240 * 320 * 3, 200 * 8192);
    ck_assert_int_eq(blocks_under(ask(host.pid, "holders"), "app.MIXED", "numpy.ndarray"), 400);
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_cache_of_a_gunicorn_worker_is_the_first_finding,
                     numpys_buffers_belong_to_the_list_that_has_the_arrays);
}
