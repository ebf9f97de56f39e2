/* Uses the sampler, the server and the API from many threads at once. ThreadSanitizer is the judge,
 * and ends the program with status 66 if it saw a race.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agent/hpcmd.h"
#include "tests/hosts/host.h"

enum {
    ROUNDS = 4,
    SHARED_BLOCKS = 64
};

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static char options[200];
static _Atomic(void *) shared[SHARED_BLOCKS];
static atomic_bool is_over;
/* Relaxed everywhere, so that the test's own counting orders nothing. */
static atomic_uint answers;

static bool goes_on(void)
{
    return !atomic_load_explicit(&is_over, memory_order_relaxed);
}

/* Each block is freed by whichever thread comes next. */
static void *allocate(void *seed)
{
    for (unsigned turn = *(unsigned *)seed; goes_on(); turn = turn * 1103515245 + 12345) {
        void *block = realloc(malloc(16 + turn % 500), 16 + turn % 3000);
        free(atomic_exchange(&shared[(turn >> 16) % SHARED_BLOCKS], block));
        if (turn % 64 == 0) {
            usleep(200);
        }
    }
    return NULL;
}

static bool ask(const char *method)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    char line[4096];
    int size =
        snprintf(line, sizeof line, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%s\"}\n", method);
    bool answered = connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
                    send(fd, line, (size_t)size, MSG_NOSIGNAL) == size &&
                    read(fd, line, sizeof line) > 0;
    close(fd);
    return answered;
}

static void *keep_asking(void *unused)
{
    static const char *const methods[] = {"hello", "own", "profile_dump", "sample", "timeline"};
    for (size_t turn = 0; goes_on(); turn++) {
        atomic_fetch_add_explicit(&answers, ask(methods[turn % (sizeof methods / sizeof *methods)]),
                                  memory_order_relaxed);
        usleep(1000);
    }
    return unused;
}

static void run_own(const char *params, struct hpcmd_reply *reply, void *context)
{
    (void)context;
    hpcmd_reply_result(reply, params);
}

static void require(int status, const struct hpcmd_error *error)
{
    if (status != 0) {
        host_say("%s", error->message);
        _exit(1);
    }
}

static void profile(const char *params)
{
    struct hpcmd_error error;
    require(hpcmd_execute("profile_start", params, NULL, &error), &error);
    unsigned enough = atomic_load_explicit(&answers, memory_order_relaxed) + 10;
    for (bool has_sites = false;
         !has_sites || atomic_load_explicit(&answers, memory_order_relaxed) < enough;) {
        char *result = NULL;
        usleep(10000);
        require(hpcmd_execute("profile_dump", NULL, &result, &error), &error);
        has_sites = strstr(result, "\"frames\"") != NULL;
        hpcmd_free(result);
    }
    require(hpcmd_execute("profile_stop", NULL, NULL, &error), &error);
}

/* The server is started anew in each round, under the feet of its clients. */
static void run_round(void)
{
    struct hpcmd_error error;
    require(hpcmd_start(options, &error), &error);
    /* This starts the agent's second thread now. ThreadSanitizer calls malloc() on a thread before
     * it is ready for our hooks there. */
    while (!ask("own")) {
    }
    profile("{\"interval\":0,\"max_samples\":999}");
    profile("{\"interval\":4096,\"max_samples\":30}");
    require(hpcmd_stop(&error), &error);
}

int main(void)
{
    struct hpcmd_error error;
    alarm(300);
    /* ThreadSanitizer knows of one descriptor table, so ours must not share numbers with the
     * agent's. */
    require(hpcmd_stop(&error), &error);
    while (dup(STDIN_FILENO) < 100) {
    }
    snprintf(address.sun_path, sizeof address.sun_path, "/tmp/hpcmd-races.%d", getpid());
    snprintf(options, sizeof options, "socket=%s,timeline=100ms", address.sun_path);
    require(hpcmd_register("own", "Repeats its options.", run_own, NULL, &error), &error);

    /* The first profile looks up the real functions. They reach other threads through the import
     * slots, whose loads ThreadSanitizer does not see. */
    require(hpcmd_execute("profile_start", NULL, NULL, &error), &error);
    require(hpcmd_execute("profile_stop", NULL, NULL, &error), &error);

    void *(*const jobs[])(void *) = {allocate, allocate, allocate, keep_asking, keep_asking};
    pthread_t threads[sizeof jobs / sizeof *jobs];
    unsigned seeds[sizeof jobs / sizeof *jobs];
    for (unsigned i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        seeds[i] = i;
        pthread_create(&threads[i], NULL, jobs[i], &seeds[i]);
    }
    for (int round = 0; round < ROUNDS; round++) {
        run_round();
    }
    is_over = true;
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        pthread_join(threads[i], NULL);
    }
    host_say("ThreadSanitizer watched %u answers and %d profiles", answers, 2 * ROUNDS);
    return 0;
}
