/* The profiler takes little of the host's stack, and the host's code never runs on the profiler's.
 */
#include "common/array.h"
#include "tests/support/profiling.h"

/* On aarch64 a function saves up to twice as many registers. */
#define MOST_EXTRA_BYTES (strstr(LIBRARIES, "aarch64") != NULL ? 768 : 512)

static json_t *measure(struct host *host)
{
    return json_object_get(parse(host_ask(host, "measure")), "calls");
}

START_TEST(every_hook_takes_little_stack_on_its_first_sample_and_later)
{
    const char *options[] = {"--interval 0", "--interval 1", "--interval 0 --frame-pointers"};
    for (size_t option = 0; option < COUNT_OF(options); option++) {
        struct host host = host_start(PRELOAD HOSTS "coroutines");
        /* The first calls bind the libraries' own imports. */
        measure(&host);
        const json_t *plain = measure(&host);
        ck_assert_uint_gt(json_array_size(plain), 20);
        ask(host.pid, "profile_start %s", options[option]);
        for (int round = 0; round < 2; round++) {
            const json_t *profiled = measure(&host);
            for (size_t i = 0; i < json_array_size(plain); i++) {
                const json_t *call = json_array_get(profiled, i);
                int64_t extra = figure(call, "bytes") - figure(json_array_get(plain, i), "bytes");
                ck_assert_msg(extra <= MOST_EXTRA_BYTES, "%s took %d bytes more in round %d of %s",
                              json_get_text(call, "name"), (int)extra, round, options[option]);
            }
        }
        ck_assert_int_ge(figure(ask(host.pid, "profile_dump"), "allocated_blocks"), 2 * 13);
    }
}
END_TEST

START_TEST(a_coroutine_with_four_kibibytes_gets_a_whole_stack)
{
    struct host host = host_start(PRELOAD HOSTS "coroutines");
    ask(host.pid, "profile_start --interval 0");
    profiling_step(&host, "cramped");
    const json_t *site = profiling_site(ask(host.pid, "profile_dump"), "malloc", 4001);
    ck_assert(json_is_true(json_object_get(site, "complete")));
    ck_assert_int_eq(host_finish(&host), 0);
}
END_TEST

START_TEST(no_signal_handler_runs_on_the_profilers_stack)
{
    struct host host = host_start(PRELOAD HOSTS "coroutines");
    ask(host.pid, "profile_start --interval 0");
    ck_assert_str_eq(host_ask(&host, "ticks"), "0");
    const json_t *site = profiling_site(ask(host.pid, "profile_dump"), "malloc", 77);
    ck_assert(json_is_true(json_object_get(site, "complete")));
}
END_TEST

START_TEST(many_threads_never_mix_their_stacks)
{
    struct host host = host_start(PRELOAD HOSTS "coroutines");
    ask(host.pid, "profile_start --interval 0");
    int64_t blocks = host_number(&host, "crowd");
    const json_t *dump = ask(host.pid, "profile_dump");
    for (int64_t size = 3010; size <= 3030; size += 10) {
        ck_assert_int_eq(figure(profiling_site(dump, "malloc", size), "allocated_blocks"), blocks);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(every_hook_takes_little_stack_on_its_first_sample_and_later,
                     a_coroutine_with_four_kibibytes_gets_a_whole_stack,
                     no_signal_handler_runs_on_the_profilers_stack,
                     many_threads_never_mix_their_stacks);
}
