/* Google's tcmalloc is walked, in MongoDB. The argument is a folder with mongod and a python that
 * has pymongo. A second one is a command that runs hosts/walked_heap.c on another build of that
 * tcmalloc.
 */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/cores.h"
#include "tests/support/walked.h"

#define ALLOCATOR "google-tcmalloc"

static const char *folder;
static const char *other_host;

/* The host takes the place of mongod's main(), and so has its allocator. That ends a program
 * which asks for an alignment of over 2 MiB. */
static struct host start_known(void)
{
    if (other_host != NULL) {
        return host_start("%s", other_host);
    }
    struct outcome built =
        shell("cc -shared -fPIC -O1 -D_GNU_SOURCE -Dmain=other_main -DALIGNMENTS=19 -I" SOURCE_DIR
              " " SOURCE_DIR "/tests/hosts/walked_heap.c " SOURCE_DIR
              "/tests/conda/other_main.c -pthread -o host.so");
    ck_assert_msg(built.status == 0, "%s", built.err);
    return host_start("LD_PRELOAD=./host.so %s/mongod", folder);
}

START_TEST(the_dump_has_the_hosts_blocks_and_none_that_it_freed)
{
    struct host host = start_known();
    walked_check_blocks(&host, ALLOCATOR, "");
}

START_TEST(lost_blocks_are_found_exactly_from_every_source)
{
    static const char *const ways[] = {"", "--outside"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        struct host host = start_known();
        /* These fill the gaps after mongod's own blocks, whose ends it points to. */
        host_ask(&host, "many 30000");
        walked_check_core(&host, ALLOCATOR, ways[i], walked_check_leaks(&host, ALLOCATOR, ways[i]));
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_busy_host_has_no_false_leak)
{
    struct host host = start_known();
    walked_check_busy(&host, ALLOCATOR, "");
}

struct server {
    struct host client;
    const char *pid;
};

static struct server start_filled(const char *options)
{
    struct host client = host_start("%s/python " SOURCE_DIR "/tests/conda/mongodb.py %s/mongod %s",
                                    folder, folder, options);
    const char *pid = host_ask(&client, "pid");
    return (struct server){client, pid};
}

static void assert_adds_up(struct server *server, const char *target, const char *way)
{
    json_t *leaks = walked_ask(ALLOCATOR, target, "leaks", way);
    int64_t bytes = host_number(&server->client, "bytes");
    ck_assert_int_gt(bytes, 100000000);
    assert_near(figure(leaks, "bytes"), bytes, bytes / 20);
    ck_assert_int_lt(figure(leaks, "unexamined_bytes"), bytes / 10);
    ck_assert_msg(figure(leaks, "leaked_blocks") == 0, "%s", shown(leaks));
}

START_TEST(the_blocks_add_up_to_mongodbs_own_count_in_every_source)
{
    struct server server = start_filled("");
    assert_adds_up(&server, server.pid, "--outside");
    assert_adds_up(&server, server.pid, "");
    assert_adds_up(&server, core_by_gcore(atoi(server.pid)), "");
    ck_assert_int_eq(host_finish(&server.client), 0);
}

/* Its heap profiler makes tcmalloc sample. */
START_TEST(mongodb_has_no_false_leak_under_load)
{
    struct server server = start_filled("--setParameter heapProfilingEnabled=true");
    host_ask(&server.client, "load");
    const char *rounds = getenv("MONGODB_ROUNDS");
    int count = rounds != NULL ? atoi(rounds) : 12;
    int doubtful = 0;
    for (int i = 0; i < count; i++) {
        json_t *leaks = walked_ask(ALLOCATOR, server.pid, "leaks", i % 4 == 3 ? "--outside" : "");
        /* A thread that may not be stopped can have a block to itself, and the answer says so. */
        if (figure(leaks, "leaked_blocks") != 0) {
            assert_contains(notes_of(leaks), "were not read");
            doubtful++;
        }
    }
    ck_assert_int_le(doubtful, count / 6);
    ck_assert_int_gt(host_number(&server.client, "steps"), 0);
    ck_assert_int_eq(host_finish(&server.client), 0);
}

int main(int argc, char **argv)
{
    folder = argc > 1 ? argv[1] : "/usr/bin";
    other_host = argc > 2 ? argv[2] : NULL;
    return RUN_TESTS(the_dump_has_the_hosts_blocks_and_none_that_it_freed,
                     lost_blocks_are_found_exactly_from_every_source, a_busy_host_has_no_false_leak,
                     the_blocks_add_up_to_mongodbs_own_count_in_every_source,
                     mongodb_has_no_false_leak_under_load);
}
