#include "cli/terminal/screen.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/array.h"
#include "common/os/system.h"

enum {
    NS_PER_S = 1000 * 1000 * 1000
};

static const int signals[] = {SIGINT, SIGTERM, SIGPIPE};
static struct sigaction actions_before[COUNT_OF(signals)];
static volatile sig_atomic_t was_signalled;

struct screen screen_measure(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen){size.ws_col, size.ws_row};
}

bool screen_shows_unicode(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value != NULL && value[0] != '\0') {
            return strcasestr(value, "utf-8") != NULL || strcasestr(value, "utf8") != NULL;
        }
    }
    return false;
}

static void on_signal(int number)
{
    (void)number;
    was_signalled = 1;
}

void screen_hold(void)
{
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        sigaction(signals[i], NULL, &actions_before[i]);
        /* Without SA_RESTART, so that it also ends a write to a reader that does not read. */
        if (actions_before[i].sa_handler != SIG_IGN) {
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
        }
    }
}

void screen_release(void)
{
    /* The terminal has echoed "^C", and the prompt would follow it. */
    if (was_signalled && isatty(STDOUT_FILENO)) {
        system_write_all(STDOUT_FILENO, "\n", 1);
    }
    /* timeout(1) sends its signal twice, and the second must not change the exit status. */
    for (size_t i = 0; !was_signalled && i < COUNT_OF(signals); i++) {
        sigaction(signals[i], &actions_before[i], NULL);
    }
}

bool screen_is_done(uint64_t deadline_ns)
{
    /* Block signals between the check of the flag and the wait, or we could sleep through one. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    struct pollfd output = {.fd = STDOUT_FILENO};
    for (bool waits = true; waits && !was_signalled;) {
        uint64_t left_ns = clock_ns_until(deadline_ns);
        struct timespec left = {(time_t)(left_ns / NS_PER_S), (long)(left_ns % NS_PER_S)};
        waits = ppoll(&output, 1, &left, &before) < 0 && left_ns > 0;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return was_signalled || output.revents != 0;
}
