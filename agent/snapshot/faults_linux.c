#include "agent/snapshot/faults.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/array.h"
#include "common/heap/peek.h"
#include "common/os/system.h"

static sigjmp_buf *volatile attempt;
static volatile uint64_t last_page;
static volatile uint64_t blanked_pages;

static void on_fault(int signal, siginfo_t *info, void *context)
{
    (void)context;
    if (attempt != NULL) {
        siglongjmp(*attempt, 1);
    }
    uint64_t size = system_page_size();
    uint64_t page = align_down((uintptr_t)info->si_addr, size);
    bool repeated = page == last_page;
    last_page = page;
    if (signal == SIGSEGV && info->si_code == SEGV_ACCERR && !repeated &&
        mprotect(peek_pointer(page), size, PROT_READ) == 0) {
        return;
    }
    /* Leaving by _exit() writes no core file. */
    if ((signal != SIGSEGV && signal != SIGBUS) || repeated ||
        mmap(peek_pointer(page), size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
            MAP_FAILED) {
        _exit(128 + signal);
    }
    blanked_pages++;
}

void faults_survive(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGSYS};
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        sigaction(signals[i], &action, NULL);
        sigaddset(&set, signals[i]);
    }
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

uint64_t faults_blanked_pages(void)
{
    return blanked_pages;
}

bool faults_attempt(void (*run)(void *context), void *context)
{
    sigjmp_buf escape;
    if (sigsetjmp(escape, 0) != 0) {
        attempt = NULL;
        return false;
    }
    attempt = &escape;
    run(context);
    attempt = NULL;
    return true;
}
