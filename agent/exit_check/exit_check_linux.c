/* The hooks go into the import tables, as the profiler's do. Exported wrappers would also be in
 * every process that is not checked.
 */
#include "agent/exit_check/exit_check.h"

#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "agent/exit_check/check.h"
#include "agent/exit_check/notes.h"
#include "agent/track/imports.h"
#include "common/array.h"

typedef int main_fn(int count, char **words, char **environment, void *auxiliary);
typedef int spawn_fn(pid_t *pid, const char *path, const void *actions, const void *attributes,
                     char *const words[], char *const environment[]);

enum hook {
    START_MAIN,
    EXIT,
    EXIT_AT_ONCE,
    EXIT_AT_ONCE_ISO,
    SPAWN,
    SPAWN_BY_PATH,
    SYSTEM,
    POPEN,
    HOOKS
};

static union {
    int (*start_main)(main_fn *, int, char **, void *, void *, void *, void *);
    void (*exit)(int status);
    spawn_fn *spawn;
    int (*system)(const char *command);
    FILE *(*popen)(const char *command, const char *mode);
    uint64_t address;
} originals[HOOKS];

static main_fn *program_main;
static char program[256];
/* A child of vfork() or of a raw clone() runs no fork handler, and has another pid than this. */
static pid_t announced_pid;

/* No system call before the filters are known to allow it. */
static bool is_announced(void)
{
    return notes_may_be_sent() && getpid() == announced_pid;
}

static int run_main(int count, char **words, char **environment, void *auxiliary)
{
    int status = program_main(count, words, environment, auxiliary);
    return is_announced() ? check_before_handlers(status) : status;
}

static int hook_start_main(main_fn *main, int count, char **words, void *init, void *fini,
                           void *loader_fini, void *stack_end)
{
    program_main = main;
    return originals[START_MAIN].start_main(run_main, count, words, init, fini, loader_fini,
                                            stack_end);
}

static void hook_exit(int status)
{
    originals[EXIT].exit(is_announced() ? check_before_handlers(status) : status);
}

static void hook_exit_at_once(int status)
{
    originals[EXIT_AT_ONCE].exit(is_announced() ? check_without_handlers(status) : status);
}

static void after_exit_handlers(void *unused)
{
    (void)unused;
    if (is_announced()) {
        check_after_handlers();
    } else if (notes_send(NOTE_FORK, 0, program)) {
        notes_send(NOTE_FAILURE, 0, "it was made by vfork() or a raw clone(), not by fork()");
    }
}

static void after_quick_exit_handlers(void)
{
    after_exit_handlers(NULL);
}

#define SPAWN_HOOK(name, hook)                                                                     \
    static int name(pid_t *pid, const char *path, const void *actions, const void *attributes,     \
                    char *const words[], char *const environment[])                                \
    {                                                                                              \
        pid_t unwanted = 0;                                                                        \
        pid = pid != NULL ? pid : &unwanted;                                                       \
        int failure = originals[hook].spawn(pid, path, actions, attributes, words, environment);   \
        if (failure == 0) {                                                                        \
            notes_send(NOTE_SPAWN, (uint64_t)pid[0], path);                                        \
        }                                                                                          \
        return failure;                                                                            \
    }

SPAWN_HOOK(hook_spawn, SPAWN)
SPAWN_HOOK(hook_spawn_by_path, SPAWN_BY_PATH)

/* We cannot learn the shell's pid. A shell that inherits the agent announces itself. */
static void before_shell(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    if (preloaded == NULL || strstr(preloaded, "libhpcmd") == NULL ||
        getenv(LEAK_VARIABLE) == NULL) {
        notes_send(NOTE_SPAWN, 0, "/bin/sh");
    }
}

static int hook_system(const char *command)
{
    before_shell();
    return originals[SYSTEM].system(command);
}

static FILE *hook_popen(const char *command, const char *mode)
{
    before_shell();
    return originals[POPEN].popen(command, mode);
}

static void after_fork_in_child(void)
{
    check_after_fork();
    if (notes_may_be_sent()) {
        announced_pid = getpid();
        notes_send(NOTE_FORK, 0, program);
    }
}

/* Where a hook is missing, the process or its child sends no note, and counts as unchecked. */
static void install_hooks(void (*adopt)(void))
{
    struct redirection hooks[HOOKS] = {
        [START_MAIN] = {"__libc_start_main", {0}, (uintptr_t)hook_start_main},
        [EXIT] = {"exit", {0}, (uintptr_t)hook_exit},
        [EXIT_AT_ONCE] = {"_exit", {0}, (uintptr_t)hook_exit_at_once},
        [EXIT_AT_ONCE_ISO] = {"_Exit", {0}, (uintptr_t)hook_exit_at_once},
        [SPAWN] = {"posix_spawn", {0}, (uintptr_t)hook_spawn},
        [SPAWN_BY_PATH] = {"posix_spawnp", {0}, (uintptr_t)hook_spawn_by_path},
        [SYSTEM] = {"system", {0}, (uintptr_t)hook_system},
        [POPEN] = {"popen", {0}, (uintptr_t)hook_popen},
    };
    for (enum hook hook = 0; hook < HOOKS; hook++) {
        hooks[hook].original = imports_find_definition(hooks[hook].name);
        originals[hook].address = hooks[hook].original.address;
    }
    struct definition exit = hooks[EXIT].original;
    check_prepare((struct range){exit.address, exit.address + exit.bytes}, adopt);
    size_t count = 0;
    for (enum hook hook = 0; hook < HOOKS; hook++) {
        if (hooks[hook].original.address != 0) {
            hooks[count++] = hooks[hook];
        }
    }
    size_t refused = 0;
    struct error ignored;
    imports_redirect(hooks, count, 0, &refused, &ignored);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_atexit(void (*handler)(void *), void *argument, void *module);

bool exit_check_start(void (*adopt)(void))
{
    if (!notes_open()) {
        return false;
    }
    const char *name = peek_pointer(getauxval(AT_EXECFN));
    snprintf(program, sizeof program, "%s", name != NULL ? name : program_invocation_name);
    if (!notes_send(NOTE_START, 0, program)) {
        return false;
    }
    announced_pid = getpid();
    install_hooks(adopt);
    pthread_atfork(NULL, NULL, after_fork_in_child);
    /* Handlers run in reverse order, and the one that runs the destructors is yet to be registered.
     * atexit() would tie ours to this library, whose turn comes before that of others. */
    __cxa_atexit(after_exit_handlers, NULL, NULL);
    at_quick_exit(after_quick_exit_handlers);
    return true;
}

void exit_check_before_exec(uint64_t path)
{
    if (notes_may_be_sent()) {
        int saved_errno = errno;
        notes_send(NOTE_EXEC, !is_announced(),
                   path != 0 && peek_is_readable(path) ? peek_pointer(path) : "a program");
        errno = saved_errno;
    }
}

void exit_check_after_exec(void)
{
    notes_send(NOTE_EXEC_FAILED, !is_announced(), program);
}
