#include "tests/support/attaching.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/os/proc.h"
#include "common/os/seccomp.h"
#include "common/text.h"
#include "protocol/commands.h"
#include "protocol/wire.h"
#include "tests/support/guest.h"

void attaching_copy_programs(const char *hosts)
{
    require_root();
    ck_assert_int_eq(shell("cp " HPCMD " " AGENT " . && for name in %s; do cp " HOSTS "$name .; "
                           "done && chmod a+rx *",
                           hosts)
                         .status,
                     0);
}

void attaching_succeeds(const char *cli, pid_t pid)
{
    struct outcome outcome = shell("%s %d malloc_info --json", cli, pid);
    ck_assert_msg(outcome.status == 0, "status %d: %s%s", outcome.status, outcome.out, outcome.err);
    ck_assert_str_eq(outcome.err, text("hpcmd: attached to process %d\n", pid));
    ck_assert_int_eq(figure(parse(outcome.out), "pid"), pid);
    ck_assert_int_gt(figure(parse(outcome.out), "system_bytes"), 0);
}

int attaching_agent_threads(pid_t pid)
{
    return atoi(shell("cat /proc/%d/task/*/comm | grep -cx " WIRE_THREAD_NAME, pid).out);
}

int attaching_agent_copies(pid_t pid)
{
    return atoi(shell("grep -c 'r-xp.*libhpcmd' /proc/%d/maps", pid).out);
}

char *attaching_footprint(pid_t pid)
{
    return shell("cd /proc/%d; cat maps; ls fd task; grep -E '^(Sig[BIC]|Tracer)' status", pid).out;
}

void attaching_is_refused(const char *cli, pid_t pid, const char *options, const char *cause,
                          const char *remedy)
{
    const char *before = attaching_footprint(pid);
    struct outcome outcome = shell("%s %d trim %s", cli, pid, options);
    assert_contains(outcome.err, cause);
    assert_contains(outcome.err, remedy);
    ck_assert_int_eq(outcome.status, 3);
    ck_assert_str_eq(outcome.out, "");
    ck_assert_msg(strcmp(attaching_footprint(pid), before) == 0, "the process has changed");
}

long attaching_waits_in(pid_t pid)
{
    struct buffer call = {0};
    ck_assert(proc_read(&call, "/proc/%d/syscall", pid));
    return call.data[0] == 'r' ? -1 : atol(call.data);
}

static void run_command(pid_t pid, const char *command, bool must_be_supported)
{
    struct outcome outcome = hpcmd("%d %s --json", pid, command);
    const json_t *error = json_object_get(parse(outcome.out), "error");
    ck_assert_msg(outcome.status == 0 || (!must_be_supported && outcome.status == 1 &&
                                          strcmp(json_get_text(error, "code"), "unsupported") == 0),
                  "'%s' exited with %d: %.1000s", command, outcome.status, outcome.out);
}

void attaching_run_every_command(pid_t pid, bool must_support_all)
{
    run_command(pid, "trim --dry-run", must_support_all);
    run_command(pid, "sample --resident", must_support_all);
    for (const struct command_spec *command = command_table; command->name != NULL; command++) {
        const char *name = command->name;
        if (!text_starts_with(name, "profile") && strcmp(name, "watch") != 0 &&
            strcmp(name, "detach") != 0) {
            run_command(pid,
                        command->file == FILE_REQUIRED ? text("%s dump --overwrite", name) : name,
                        must_support_all);
        }
    }
}

struct host attaching_start_allowing_our_calls(void)
{
    const char *numbers = "";
    const struct known_call *call = NULL;
    for (size_t index = 0; (call = seccomp_call(index)) != NULL; index++) {
        numbers = text("%s,%ld", numbers, call->number);
    }
    return host_start(HOSTS "filtered only %s", numbers);
}

void attaching_check_and_finish(struct host *host)
{
    ck_assert_str_eq(host_ask(host, ""), "ok");
    ck_assert_int_eq(host_finish(host), 0);
}
