/* Who is let in, and what a client that misbehaves can and cannot do. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/units.h"
#include "tests/support/guest.h"

#define AS(id) "setpriv --reuid " #id " --regid " #id " --clear-groups "
#define LOCAL_PRELOAD "env LD_PRELOAD=./libhpcmd.so.0 "
#define HELLO_WITH(params)                                                                         \
    "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"hello\",\"params\":" params "}\n"

/* Other users may be unable to read the build folder. */
static void copy_programs(void)
{
    require_root();
    ck_assert_int_eq(
        shell("install " HPCMD " " AGENT ".0 " HOSTS "idle " HOSTS "privileges .").status, 0);
}

/* The agent's own answer, with no check by the CLI in front of it. */
static int connect_as(uid_t user, pid_t pid)
{
    const char *address = bare_address(pid);
    ck_assert(setegid(user) == 0 && seteuid(user) == 0);
    int fd = bare_try_connect(address);
    ck_assert(seteuid(0) == 0 && setegid(0) == 0 && fd >= 0);
    return fd;
}

static void expect_reply(int fd, const char *request, const char *part)
{
    bare_send(fd, request);
    const char *reply = bare_read(fd);
    assert_contains(reply, part);
}

static void expect_hangup(int fd)
{
    const char *reply = bare_read(fd);
    ck_assert_str_eq(reply, "");
    close(fd);
}

static void expect_refusal(uid_t user, pid_t pid, const char *request)
{
    int fd = connect_as(user, pid);
    expect_reply(fd, request, "permission_denied");
    expect_hangup(fd);
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static struct host start_with_heap(void)
{
    struct host host = host_spawn(PRELOAD HOSTS "manners exit");
    ck_assert_str_eq(host_read(&host), "checkpoint");
    return host;
}

START_TEST(root_and_the_same_user_get_in_and_another_user_does_not)
{
    copy_programs();
    struct host host = host_start(AS(4321) LOCAL_PRELOAD "./idle");
    expect_reply(connect_as(0, host.pid), HELLO, "\"result\"");
    expect_reply(connect_as(4321, host.pid), HELLO, "\"result\"");
    expect_refusal(4322, host.pid, HELLO);
    ck_assert_int_eq(shell(AS(4321) "./hpcmd %d malloc_info --no-attach", host.pid).status, 0);
    ck_assert_int_eq(shell(AS(4322) "./hpcmd %d malloc_info --no-attach", host.pid).status, 3);
}
END_TEST

START_TEST(a_host_that_is_not_dumpable_admits_only_root)
{
    copy_programs();
    struct host host = host_start(AS(4321) LOCAL_PRELOAD "./privileges hide");
    expect_refusal(4321, host.pid, HELLO);
    use_agent(host.pid);
}
END_TEST

START_TEST(a_host_with_capabilities_refuses_its_user_without_them)
{
    copy_programs();
    struct host host =
        host_start(AS(4321) "--inh-caps +net_raw --ambient-caps +net_raw " LOCAL_PRELOAD "./idle");
    expect_refusal(4321, host.pid, HELLO);
    ck_assert_int_eq(shell(AS(4321) "./hpcmd %d malloc_info --no-attach", host.pid).status, 3);
    use_agent(host.pid);
}
END_TEST

/* With no map, the host's own user and every stranger appear as the same overflow id. */
START_TEST(an_unmapped_user_needs_the_key_that_only_a_tracer_can_read)
{
    copy_programs();
    struct host host = host_start(AS(4321) "unshare -U " LOCAL_PRELOAD "./idle");
    expect_refusal(4322, host.pid, HELLO);
    expect_refusal(4322, host.pid, HELLO_WITH("{\"key\":\"00000000000000000000000000000000\"}"));
    expect_refusal(4322, host.pid, LONG_DUMP);
    ck_assert_int_eq(shell(AS(4322) "./hpcmd %d malloc_info --no-attach", host.pid).status, 3);
    ck_assert_int_eq(shell(AS(4321) "./hpcmd %d malloc_info --no-attach", host.pid).status, 0);
    use_agent(host.pid);
    /* One that says nothing is dropped after two seconds. */
    expect_hangup(connect_as(4322, host.pid));
}
END_TEST

START_TEST(clients_with_the_key_count_against_the_limit)
{
    require_root();
    struct host host = host_start("unshare -U env " PRELOAD HOSTS "idle");
    const char *key = shell("readlink /proc/%d/task/%d/fd/0 | grep -oE '[0-9a-f]{32}'", host.pid,
                            thread_named(host.pid, "hpcmd-agent"))
                          .out;
    int fds[40];
    int open = 0;
    for (int i = 0; i < 40; i++) {
        fds[i] = bare_connect(host.pid);
        expect_reply(fds[i], text(HELLO_WITH("{\"key\":\"%.32s\"}"), key), "\"result\"");
    }
    for (int i = 0; i < 40; i++) {
        open += !is_readable(fds[i]);
    }
    ck_assert_int_eq(open, 32);
}
END_TEST

START_TEST(the_cli_says_nothing_to_a_socket_of_another_process)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    /* The kernel lists sockets by a hash of the name, so some of these come before the real one. */
    int listeners[32];
    for (int i = 0; i < 32; i++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "hpcmd.%d.%016x",
                              host.pid, i * 7919);
        listeners[i] = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        ck_assert_int_eq(bind(listeners[i], (struct sockaddr *)&name,
                              offsetof(struct sockaddr_un, sun_path) + 1 + length),
                         0);
        ck_assert_int_eq(listen(listeners[i], 16), 0);
    }
    use_agent(host.pid);
    ask(host.pid, "detach");
    ck_assert_int_eq(hpcmd("%d malloc_info --no-attach", host.pid).status, 3);
    for (int i = 0; i < 32; i++) {
        for (int fd = accept(listeners[i], NULL, NULL); fd >= 0;
             fd = accept(listeners[i], NULL, NULL)) {
            expect_hangup(fd);
        }
    }
}
END_TEST

static char *repeated(char byte, size_t count)
{
    return memset(calloc(count + 1, 1), byte, count);
}

START_TEST(a_request_may_be_64_kib_long_and_32_deep)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    int fd = bare_connect(host.pid);
    size_t room = 65536 - strlen(HELLO_WITH("{\"a\":\"\"}")) + 1;
    expect_reply(fd, text(HELLO_WITH("{\"a\":%s%s}"), repeated('[', 30), repeated(']', 30)),
                 "\"result\"");
    expect_reply(fd, text(HELLO_WITH("{\"a\":%s%s}"), repeated('[', 31), repeated(']', 31)),
                 "at most 32 deep");
    expect_reply(fd, text("%s\n", repeated('[', 60000)), "at most 32 deep");
    expect_reply(fd, text(HELLO_WITH("{\"a\":\"%s\"}"), repeated('x', room)), "\"result\"");
    expect_reply(fd, text(HELLO_WITH("{\"a\":\"%s\"}"), repeated('x', room + 1)),
                 "at most 65536 bytes");
    expect_hangup(fd);
    expect_reply(bare_connect(host.pid), repeated('x', 10 * MIB), "at most 65536 bytes");
}
END_TEST

static int64_t private_bytes(pid_t pid)
{
    return kernel_figure(pid, "smaps_rollup", "Anonymous");
}

START_TEST(each_line_of_garbage_gets_an_error_and_the_host_does_not_grow)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    use_agent(host.pid);
    int64_t before = private_bytes(host.pid);
    int fd = bare_connect(host.pid);
    unsigned seed = 1;
    for (int i = 0; i < 2000; i++) {
        char line[] = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"trim\",\"params\":{\"a\":[1,2.5,"
                      "\"\\u00e9\"]}}}\n";
        for (int changes = 1 + rand_r(&seed) % 6; changes > 0; changes--) {
            char byte = (char)rand_r(&seed);
            /* The last brace stays, so the line is never a request. */
            line[rand_r(&seed) % (sizeof line - 6)] =
                (char)(byte == '\n' || byte == '{' ? 0 : byte);
        }
        ck_assert_int_eq(write(fd, line, sizeof line - 1), sizeof line - 1);
        ck_assert_ptr_nonnull(json_object_get(parse(bare_read(fd)), "error"));
    }
    close(fd);
    eventually(private_bytes(host.pid) <= before + 32 * (int64_t)KIB);
}
END_TEST

/* Keeps opening connections, each of which asks and never reads. */
static pid_t start_flood(pid_t pid)
{
    const char *address = bare_address(pid);
    pid_t child = fork();
    if (child != 0) {
        return child;
    }
    int fds[256];
    memset(fds, -1, sizeof fds);
    for (unsigned i = 0;; i = (i + 1) % 256) {
        close(fds[i]);
        fds[i] = bare_try_connect(address);
        bare_send(fds[i], HELLO HELLO HELLO);
    }
}

START_TEST(a_flood_of_connections_pushes_out_only_its_own)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    use_agent(host.pid);
    int64_t before = private_bytes(host.pid);
    int quiet = bare_connect(host.pid);
    pid_t flood = start_flood(host.pid);
    pid_t agent = thread_named(host.pid, "hpcmd-agent");
    eventually(kernel_figure(host.pid, text("task/%d/io", agent), "syscr") > 2000);
    for (int i = 0; i < 5; i++) {
        use_agent(host.pid);
        ck_assert_int_le(private_bytes(host.pid), before + 2 * MIB);
    }
    expect_reply(quiet, HELLO, "\"result\"");
    kill(flood, SIGKILL);
    waitpid(flood, NULL, 0);
    close(quiet);
    eventually(private_bytes(host.pid) <= before + 64 * (int64_t)KIB);
}
END_TEST

START_TEST(the_33rd_connection_sends_the_quietest_away)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    int fds[33];
    for (int i = 0; i < 33; i++) {
        fds[i] = bare_connect(host.pid);
        expect_reply(fds[i], HELLO, "\"result\"");
    }
    expect_reply(fds[0], "", "too many connections");
    expect_hangup(fds[0]);
    for (int i = 1; i < 33; i++) {
        expect_reply(fds[i], HELLO, "\"result\"");
    }
}
END_TEST

START_TEST(requests_whose_replies_are_not_read_wait_in_the_clients_socket)
{
    struct host host = host_start(PRELOAD HOSTS "idle");
    use_agent(host.pid);
    int64_t before = private_bytes(host.pid);
    int fd = bare_connect(host.pid);
    size_t sent = 0;
    while (sent < 100000 && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 500) == 1) {
        bare_send(fd, HELLO);
        sent++;
    }
    ck_assert_uint_lt(sent, 100000);
    ck_assert_int_le(private_bytes(host.pid), before + 128 * KIB);
    use_agent(host.pid);
}
END_TEST

START_TEST(a_dump_that_is_not_read_gives_way_to_another)
{
    struct host host = start_with_heap();
    bare_stall_dump(host.pid);
    pid_t stalled = snapshot_of(host.pid);
    ask(host.pid, "malloc_info");
    eventually(hpcmd("%d heap_dump second.hprof", host.pid).status == 0);
    ck_assert(has_ended(stalled));
}
END_TEST

START_TEST(a_client_that_is_idle_or_does_not_read_is_dropped_after_a_minute)
{
    struct host host = start_with_heap();
    int idle = bare_connect(host.pid);
    bare_send(idle, "{");
    int stalled = bare_stall_dump(host.pid);
    ck_assert_int_eq(poll(&(struct pollfd){.fd = idle, .events = POLLIN}, 1, 30000), 0);
    /* Part of a request does not count as activity. */
    bare_send(idle, "\"");
    ck_assert_int_eq(poll(&(struct pollfd){.fd = idle, .events = POLLIN}, 1, 55000), 1);
    expect_hangup(idle);
    ck_assert_int_eq(poll(&(struct pollfd){.fd = stalled}, 1, 20000), 1);
    eventually(snapshot_of(host.pid) == 0);
}
END_TEST

int main(void)
{
    return RUN_TESTS(root_and_the_same_user_get_in_and_another_user_does_not,
                     a_host_that_is_not_dumpable_admits_only_root,
                     a_host_with_capabilities_refuses_its_user_without_them,
                     an_unmapped_user_needs_the_key_that_only_a_tracer_can_read,
                     clients_with_the_key_count_against_the_limit,
                     the_cli_says_nothing_to_a_socket_of_another_process,
                     a_request_may_be_64_kib_long_and_32_deep,
                     each_line_of_garbage_gets_an_error_and_the_host_does_not_grow,
                     a_flood_of_connections_pushes_out_only_its_own,
                     the_33rd_connection_sends_the_quietest_away,
                     requests_whose_replies_are_not_read_wait_in_the_clients_socket,
                     a_dump_that_is_not_read_gives_way_to_another,
                     a_client_that_is_idle_or_does_not_read_is_dropped_after_a_minute);
}
