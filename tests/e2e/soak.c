/* Many attaches and commands, with no hang, crash or growth. make soak sets the long counts. */
#include <stdlib.h>

#include "common/array.h"
#include "common/os/system.h"
#include "tests/support/attaching.h"

enum {
    BATCH = 200,
    SLACK_BYTES = 64 * 1024
};

struct usage {
    int64_t mapped_bytes;
    int64_t anonymous_bytes;
    int mappings;
    int descriptors;
};

static int count_of(const char *variable, int short_count)
{
    const char *count = getenv(variable);
    return count != NULL ? atoi(count) : short_count;
}

/* With the agent gone, so that no connection is still being closed. */
static struct usage read_usage(pid_t pid)
{
    ask(pid, "detach");
    return (struct usage){kernel_figure(pid, "status", "VmSize"),
                          kernel_figure(pid, "smaps_rollup", "Anonymous"),
                          atoi(shell("wc -l </proc/%d/maps", pid).out),
                          atoi(shell("ls /proc/%d/fd | wc -l", pid).out)};
}

static void check_no_growth(const struct usage *before, const struct usage *after)
{
    printf("  growth of the quiet host: %ld KiB mapped, %ld KiB anonymous, %d mappings\n",
           (after->mapped_bytes - before->mapped_bytes) / 1024,
           (after->anonymous_bytes - before->anonymous_bytes) / 1024,
           after->mappings - before->mappings);
    fflush(stdout);
    ck_assert_int_le(after->mapped_bytes, before->mapped_bytes + SLACK_BYTES);
    ck_assert_int_le(after->anonymous_bytes, before->anonymous_bytes + SLACK_BYTES);
    ck_assert_int_le(after->mappings, before->mappings + 2);
    ck_assert_int_eq(after->descriptors, before->descriptors);
}

static void check_and_finish(struct host *host)
{
    ck_assert_str_eq(host_ask(host, ""), "0");
    ck_assert_str_eq(shell("cat /proc/%d/task/*/children", host->pid).out, "");
    ck_assert_int_eq(host_finish(host), 0);
    fclose(host->output);
}

START_TEST(hosts_that_allocate_without_pause_survive_every_attach)
{
    static const char *const commands[] = {
        HOSTS "watchful allocating 0", HOSTS "watchful allocating 2", HOSTS "watchful crowded 2",
        "LD_PRELOAD=libjemalloc.so.2 " HOSTS "watchful allocating 2"};
    int attaches = count_of("SOAK_ATTACHES", 24);
    uint64_t start_ns = clock_now_ns();
    for (int i = 0; i < attaches; i++) {
        struct host host = host_start("%s", commands[i % COUNT_OF(commands)]);
        struct outcome outcome = hpcmd("%d native_stats --timeout 60s", host.pid);
        ck_assert_msg(outcome.status == 0, "attach %d: %s", i, outcome.err);
        assert_contains(outcome.err, "attached to process");
        check_and_finish(&host);
    }
    printf("  %d attaches, each to a new busy host, in %.0f s\n", attaches,
           clock_ms_since(start_ns) / 1000);
    fflush(stdout);
}

START_TEST(coming_and_going_does_not_grow_a_host)
{
    struct host host = host_start(HOSTS "watchful reading");
    int visits = count_of("SOAK_ATTACHES", 40);
    attaching_succeeds(HPCMD, host.pid);
    struct usage before = read_usage(host.pid);
    for (int i = 0; i < visits; i++) {
        attaching_succeeds(HPCMD, host.pid);
        ask(host.pid, "detach");
    }
    struct usage after = read_usage(host.pid);
    printf("  %d returns of the agent's thread\n", visits);
    check_no_growth(&before, &after);
    check_and_finish(&host);
}

static void run_batch(pid_t pid)
{
    struct outcome outcome = hpcmd("%d -f batch --json >answers && grep -c '\"pid\"' answers", pid);
    ck_assert_msg(outcome.status == 0, "%s%s", outcome.err, shell("tail -1 answers").out);
    ck_assert_int_eq(atoi(outcome.out), BATCH);
}

START_TEST(commands_do_not_harm_a_busy_host_or_grow_a_quiet_one)
{
    static const char *const lines[] = {"malloc_info", "trim", "native_stats", "malloc_info --raw"};
    FILE *batch = fopen("batch", "w");
    for (int i = 0; i < BATCH; i++) {
        fprintf(batch, "%s\n", i == 0 ? "heap_dump dump --overwrite" : lines[i % COUNT_OF(lines)]);
    }
    fclose(batch);
    struct host busy = host_start(HOSTS "watchful crowded 1");
    struct host quiet = host_start(HOSTS "watchful reading");
    run_batch(quiet.pid);
    struct usage before = read_usage(quiet.pid);
    int commands = 0;
    uint64_t start_ns = clock_now_ns();
    for (; commands < count_of("SOAK_COMMANDS", 2000); commands += 2 * BATCH) {
        run_batch(busy.pid);
        run_batch(quiet.pid);
    }
    printf("  %d commands in %.0f s\n", commands, clock_ms_since(start_ns) / 1000);
    struct usage after = read_usage(quiet.pid);
    check_no_growth(&before, &after);
    check_and_finish(&busy);
    check_and_finish(&quiet);
}

START_TEST(reading_from_outside_does_not_harm_a_busy_host_or_change_a_quiet_one)
{
    static const char *const commands[] = {"leaks", "malloc_info", "threads", "native_stats"};
    /* That library allocates as it starts, which gives the quiet host a heap. */
    struct host hosts[] = {host_start("LD_PRELOAD=libstdc++.so.6 " HOSTS "watchful reading"),
                           host_start(HOSTS "watchful allocating 0"),
                           host_start(HOSTS "watchful allocating 2")};
    const char *before = attaching_footprint(hosts[0].pid);
    int reads = count_of("SOAK_ATTACHES", 24);
    uint64_t start_ns = clock_now_ns();
    for (int i = 0; i < reads; i++) {
        ask(hosts[i % COUNT_OF(hosts)].pid, "%s --outside", commands[i % COUNT_OF(commands)]);
    }
    printf("  %d reads from outside in %.0f s\n", reads, clock_ms_since(start_ns) / 1000);
    fflush(stdout);
    ck_assert_str_eq(attaching_footprint(hosts[0].pid), before);
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        check_and_finish(&hosts[i]);
    }
}

int main(void)
{
    return RUN_TESTS(hosts_that_allocate_without_pause_survive_every_attach,
                     coming_and_going_does_not_grow_a_host,
                     commands_do_not_harm_a_busy_host_or_grow_a_quiet_one,
                     reading_from_outside_does_not_harm_a_busy_host_or_change_a_quiet_one);
}
