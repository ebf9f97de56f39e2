/* A make-believe server with three memory problems, for docs/walkthrough.md. It goes into the
 * background, prints its pid, and ends after a few minutes.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct session {
    struct session *next;
    char state[4000];
};

static struct session *sessions;
static char *dictionary[1024];

/* Nearly all that it reads is freed again, between the few entries that stay. */
static void *load_dictionary(void *unused)
{
    static char *pages[1024];
    for (size_t i = 0; i < 1024; i++) {
        pages[i] = memset(malloc(40000), 1, 40000);
        dictionary[i] = strdup("word");
    }
    for (size_t i = 0; i < 1024; i++) {
        free(pages[i]);
        pages[i] = NULL;
    }
    return unused;
}

static void open_session(void)
{
    struct session *session = malloc(sizeof *session);
    memset(session->state, 1, sizeof session->state);
    session->next = sessions;
    sessions = session;
}

static int handle_request(unsigned number)
{
    char *reply = memset(malloc(3000), 1, 3000);
    open_session();
    if (number % 4 == 0) {
        return -1; /* NOLINT(clang-analyzer-unix.Malloc): the leak that the reader will find */
    }
    free(reply);
    return 0;
}

int main(void)
{
    unsigned number = 0;
    while (number < 20000) {
        handle_request(number++);
    }
    pthread_t loader;
    pthread_create(&loader, NULL, load_dictionary, NULL);
    pthread_join(loader, NULL);
    pid_t child = fork();
    if (child != 0) {
        printf("%d\n", child);
        return child < 0;
    }
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    while (number < 80000) {
        handle_request(number++);
        usleep(5000);
    }
    return 0;
}
