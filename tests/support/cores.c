#include "tests/support/cores.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/resource.h>

void cores_allow(void)
{
    const char *pattern = shell("cat /proc/sys/kernel/core_pattern").out;
    ck_assert_msg(strpbrk(pattern, "/|@") == NULL && strncmp(pattern, "core", 4) == 0,
                  "this test needs kernel.core_pattern to be a plain file name that begins with "
                  "'core', and it is %s",
                  pattern);
    ck_assert_msg(setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) == 0,
                  "this test needs a hard limit on core files of 'unlimited'");
}

static const char *new_name(void)
{
    static int count;
    return text("./taken.%d", ++count);
}

const char *core_by_gcore(pid_t pid)
{
    const char *name = new_name();
    struct outcome outcome = shell("gcore -o new %d && mv new.%d %s", pid, pid, name);
    ck_assert_msg(outcome.status == 0, "gcore failed: %s", outcome.err);
    return name;
}

const char *core_await(struct host *host)
{
    const char *name = new_name();
    ck_assert_int_eq(host_finish(host), 128 + SIGABRT);
    ck_assert_msg(shell("mv core* %s", name).status == 0, "the kernel wrote no core");
    return name;
}

const char *core_by_kernel(struct host *host)
{
    /* The end of its input must not wake it before the signal has. */
    kill(host->pid, SIGABRT);
    eventually(strstr(shell("cat /proc/%d/stat", host->pid).out, ") Z ") != NULL);
    return core_await(host);
}

json_t *core_ask(const char *core, const char *format, ...)
{
    char words[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    struct outcome outcome = hpcmd("%s %s --json", core, words);
    ck_assert_msg(outcome.status == 0, "%s %s: %.1500s%.1500s", core, words, outcome.out,
                  outcome.err);
    return parse(outcome.out);
}
