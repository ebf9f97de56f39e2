/* hpcmd.exe against a pipe's server that is no agent. */
#include "tests/support/results.h"

#define HELLO "'{\"id\":1,\"result\":{\"protocol\":1,\"commands\":[{\"name\":\"threads\"}]}}' "

START_TEST(a_pipe_that_another_process_serves_gets_nothing)
{
    struct host host = host_start(HOSTS "idle");
    struct host squatter = host_start(HOSTS "stand_in %d", host.pid);
    struct outcome outcome = hpcmd("%d malloc_info", host.pid);
    ck_assert_int_eq(outcome.status, 3);
    assert_contains(outcome.err, text("belongs to process %d", squatter.pid));
    ck_assert_int_eq(figure(parse(host_ask(&squatter, "")), "bytes"), 0);
}
END_TEST

START_TEST(a_server_that_falls_silent_meets_the_timeout_and_leaves_no_file)
{
    struct host host = host_start(
        HOSTS "stand_in 0 '{\"id\":1,\"result\":{\"commands\":[{\"name\":\"heap_dump\"}]}}'");
    struct outcome outcome = hpcmd("%d heap_dump out.hprof --timeout 500ms --json", host.pid);
    assert_contains(outcome.out, "\"code\":\"timeout\"");
    ck_assert_int_ne(outcome.status, 0);
    ck_assert_str_eq(shell("ls -A").out, "");
    ck_assert_int_gt(figure(parse(host_ask(&host, "")), "bytes"), 0);
}
END_TEST

/* The frame that hpcmd makes of main() in the host "idle", if its file is said to be `path`. */
static json_t *frame_in(const char *path, const char *id_suffix)
{
    const char *id =
        shell("f=" HOSTS "idle.exe; at=$(od -An -tu4 -j60 -N4 $f); "
              "{ od -An -tx4 -j$((at + 8)) -N4 $f; od -An -tx4 -j$((at + 80)) -N4 $f; }"
              " | tr -d ' \\n'")
            .out;
    const char *address = shell("nm " HOSTS "idle.exe | sed -n 's/ T main$//p' | tr -d '\\n'").out;
    struct host host = host_start(
        HOSTS
        "stand_in 0 " HELLO "'{\"id\":2,\"result\":{\"threads\":[{\"frames\":[{\"address\":"
        "\"0x%s\"}]}],\"modules\":[{\"start\":\"0x140000000\",\"end\":\"0x141000000\",\"bias\":"
        "\"0x140000000\",\"path\":%s,\"build_id\":\"%s%s\"}]}}'",
        address, json_dumps(json_string(path), JSON_ENCODE_ANY), id, id_suffix);
    json_t *thread = json_array_get(json_object_get(ask(host.pid, "threads"), "threads"), 0);
    return json_array_get(json_object_get(thread, "frames"), 0);
}

START_TEST(names_come_only_from_the_same_build_on_a_local_drive)
{
    char *path = text("Z:" HOSTS "idle.exe");
    for (char *slash = NULL; (slash = strchr(path, '/')) != NULL;) {
        *slash = '\\';
    }
    ck_assert_str_eq(json_get_text(frame_in(path, ""), "function"), "main");
    ck_assert_ptr_null(json_object_get(frame_in(path, "00"), "function"));
    /* This opens the same file, but a name of that form may lead anywhere. */
    ck_assert_ptr_null(json_object_get(frame_in(text("\\\\.\\%s", path), ""), "function"));
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_pipe_that_another_process_serves_gets_nothing,
                     a_server_that_falls_silent_meets_the_timeout_and_leaves_no_file,
                     names_come_only_from_the_same_build_on_a_local_drive);
}
