#include "cli/leak_check/supervisor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/leak_check/collector.h"
#include "cli/leak_check/relay.h"
#include "cli/leak_check/verdict.h"
#include "cli/render/console.h"
#include "common/os/system.h"

enum {
    /* We wait this long for the processes that outlive the program, since a daemon must not hold
     * up the job for ever. */
    GRACE_MS = 3000,
    /* We wait this long if one of them has begun its check. */
    CHECK_GRACE_MS = 120 * 1000,
    TICK_MS = 100
};

struct job {
    program_launcher *launch;
    char **program;
    const char *options;
    struct collector collector;
    struct relay relay;
    int status; /* the program's, once relay.program is 0 */
    bool has_children;
};

static _Noreturn void become_program(const struct job *job, pid_t parent, int failure_fd)
{
    /* SIGKILL is the one signal that we cannot pass on. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (getppid() != parent) {
        _exit(1);
    }
    relay_leave(&job->relay);
    struct error err;
    if (setenv(LEAK_VARIABLE, job->collector.value, 1) != 0) {
        error_no_memory(&err);
    } else {
        job->launch(job->program, job->options, &err);
    }
    system_write_all(failure_fd, &err, sizeof err);
    _exit(1);
}

/* Whoever reads a pipe must see its end when the program closes it. Ours are all close-on-exec. */
static void close_inherited(void)
{
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry = NULL; folder != NULL && (entry = readdir(folder)) != NULL;) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0) {
            close(fd);
        }
    }
    if (folder != NULL) {
        closedir(folder);
    }
}

static bool start(struct job *job, struct error *err)
{
    int failure[2];
    if (pipe2(failure, O_CLOEXEC) != 0) {
        return error_errno(err, ERROR_FAILED, "cannot run %s", job->program[0]);
    }
    /* Orphans become ours, so we know when the last process of the job has ended. */
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    pid_t self = getpid();
    pid_t child = fork();
    if (child == 0) {
        become_program(job, self, failure[1]);
    }
    bool ok = child > 0 || error_errno(err, ERROR_FAILED, "cannot run %s", job->program[0]);
    close(failure[1]);
    if (ok) {
        close_inherited();
        relay_begin(&job->relay, child);
        ok = read(failure[0], err, sizeof *err) <= 0;
    }
    close(failure[0]);
    if (!ok) {
        relay_end(&job->relay);
        return false;
    }
    struct leak_note note = {.kind = NOTE_EXEC};
    snprintf(note.text, sizeof note.text, "%s", job->program[0]);
    ledger_take_note(&job->collector.ledger, child, &note);
    return true;
}

static void note_end(struct job *job, pid_t pid, int status)
{
    if (pid == job->relay.program) {
        job->status = status;
        relay_end(&job->relay);
    } else if (pid == job->relay.witness) {
        job->relay.witness = 0;
    }
    /* The notes that the process has sent must be in the ledger before its end is. */
    while (collector_take(&job->collector)) {
        relay_pass_on(&job->relay);
    }
    struct member *member = ledger_find(&job->collector.ledger, pid);
    if (member != NULL && WIFSIGNALED(status)) {
        member->signal = WTERMSIG(status);
    }
}

static void reap(struct job *job)
{
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (!WIFSTOPPED(status)) {
            note_end(job, pid, status);
        } else if (pid == job->relay.program) {
            relay_follow_stop(WSTOPSIG(status));
        }
    }
    job->has_children = pid == 0;
}

/* False if a signal asks us to wait no longer. */
static bool serve(struct job *job, int timeout_ms)
{
    struct pollfd watched[] = {{job->relay.fd, POLLIN, 0}, {job->collector.fd, POLLIN, 0}};
    poll(watched, COUNT_OF(watched), timeout_ms);
    bool goes_on = !relay_pass_on(&job->relay);
    if (watched[1].revents != 0 && !collector_take(&job->collector)) {
        system_sleep_ms(TICK_MS); /* for lack of a descriptor */
    }
    reap(job);
    return goes_on;
}

static bool is_alive(const struct member *member)
{
    return member->pid > 0 && (kill(member->pid, 0) == 0 || errno == EPERM);
}

static bool has_check_under_way(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->members.count; i++) {
        if (ledger->members.items[i].state == MEMBER_CHECKING &&
            is_alive(&ledger->members.items[i])) {
            return true;
        }
    }
    return false;
}

static void await_the_rest(struct job *job)
{
    struct ledger *ledger = &job->collector.ledger;
    uint64_t start_ns = clock_now_ns();
    while (job->has_children &&
           clock_ms_since(start_ns) < (has_check_under_way(ledger) ? CHECK_GRACE_MS : GRACE_MS) &&
           serve(job, TICK_MS)) {
    }
    bool is_explained = !job->has_children;
    for (size_t i = 0; job->has_children && i < ledger->members.count; i++) {
        struct member *member = &ledger->members.items[i];
        member->is_alive = member->state != MEMBER_VOID && is_alive(member);
        is_explained = is_explained || member->is_alive;
    }
    if (!is_explained) {
        ledger_take_note(ledger, 0, &(struct leak_note){.kind = NOTE_SPAWN, .text = "a process"});
        ledger->members.items[ledger->members.count - 1].is_alive = true;
    }
}

static int report(struct job *job, struct suppressions *suppressions, const json_t *values)
{
    json_t *result = verdict_make(&job->collector.ledger, suppressions, values);
    struct error ignored;
    if (json_get_flag(values, "json")) {
        console_json(stderr, result, &ignored);
    } else {
        struct buffer text = {0};
        verdict_render(result, &text);
        console_text(stderr, &text, &ignored);
    }
    int status = verdict_status(result, values);
    json_decref(result);
    return status;
}

bool supervisor_run(program_launcher *launch, char **program, const char *options,
                    const json_t *values, struct error *err)
{
    struct suppressions suppressions = {0};
    struct job job = {.launch = launch, .program = program, .options = options, .collector.fd = -1};
    bool ok = verdict_check_options(values, err) && suppressions_read(&suppressions, values, err) &&
              collector_open(&job.collector, &suppressions, err) && relay_open(&job.relay, err) &&
              start(&job, err);
    int status = 0;
    if (ok) {
        while (job.relay.program != 0) {
            serve(&job, -1);
        }
        await_the_rest(&job);
        status = report(&job, &suppressions, values);
    }
    collector_close(&job.collector);
    suppressions_free(&suppressions);
    if (!ok) {
        return false;
    }
    if (WIFSIGNALED(job.status)) {
        relay_die_of(WTERMSIG(job.status));
    }
    exit(WEXITSTATUS(job.status) != 0 ? WEXITSTATUS(job.status) : status);
}
