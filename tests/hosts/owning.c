/* Holds memory in the ways of C, and counts what it puts under each variable.
 *
 * Answers an account's name with its bytes. "plant" leaves stale copies of pointers to the large
 * structures where they do not belong, and "copy" one that only its type gives away.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>

#include "tests/hosts/host.h"

enum {
    ROUTES = 3000,
    TICKETS = 2000,
    JOBS = 1500,
    PEERS = 40,
    BUCKETS = 512,
    WORDS = 2000,
    DRAFTS = 700,
    POOL_BYTES = 16384
};

/* These two have one size. */
struct route {
    struct route *next;
    char *label;
    long metric[5];
};

typedef struct {
    long number[6];
    double *prices;
} Ticket;

struct list_head {
    struct list_head *next;
    struct list_head *prev;
};

struct job {
    long id[9];
    struct list_head link;
    char *command;
};

struct peer {
    int socket;
    char *inbox;
    struct peer *buddy;
};

struct batch {
    size_t count;
    Ticket *tickets[];
};

struct word {
    struct word *chain;
    long count;
};

struct branch {
    struct branch *parent;
    struct branch *left;
    struct branch *right;
    long key[8];
};

struct store {
    struct route *routes;
    struct batch *batch;
    struct word **buckets;
    struct branch *tree;
};

struct app {
    char name[40];
    uintptr_t number;
    struct store *store;
};

/* It lies inside a pool. */
struct config {
    long version;
    char *text;
};

struct header {
    long kind[2];
};

struct message {
    struct header header;
    long body[20];
};

struct draft {
    struct draft *next;
    long lines[14];
};

struct app *g_app;
struct list_head g_jobs = {&g_jobs, &g_jobs};
struct {
    long count;
    struct peer *peers;
} g_net;
void *g_pool;
struct config *g_config;
struct header *g_header;
struct message g_last_message; /* so that the debug information has its type */
Ticket *g_too_small;
struct route *g_cursor;
static __thread char *t_scratch;

static struct {
    const char *name;
    size_t bytes;
} accounts[16];

static void *take(const char *account, size_t size)
{
    void *block = host_keep(calloc(1, size));
    size_t i = 0;
    while (accounts[i].name != NULL && strcmp(accounts[i].name, account) != 0) {
        i++;
    }
    accounts[i].name = account;
    accounts[i].bytes += malloc_usable_size(block);
    return block;
}

static char *take_text(const char *account, size_t size)
{
    return memset(take(account, size), 't', size - 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is small */
static struct branch *grow(struct branch *parent, int depth)
{
    struct branch *branch = take("tree", sizeof *branch);
    branch->parent = parent;
    branch->left = depth > 1 ? grow(branch, depth - 1) : NULL;
    branch->right = depth > 1 ? grow(branch, depth - 1) : NULL;
    return branch;
}

__attribute__((noinline)) static void fill_store(struct store *store)
{
    for (int i = 0; i < ROUTES; i++) {
        struct route *route = take("routes", sizeof *route);
        *route = (struct route){.next = store->routes, .label = take_text("routes", 200)};
        store->routes = route;
    }
    store->batch = take("batch", sizeof(struct batch) + TICKETS * sizeof(Ticket *));
    for (int i = 0; i < TICKETS; i++) {
        store->batch->tickets[i] = take("batch", sizeof(Ticket));
        store->batch->tickets[i]->prices = take("batch", 30 * sizeof(double));
    }
    store->buckets = (struct word **)take("buckets", BUCKETS * sizeof(struct word *));
    for (int i = 0; i < WORDS; i++) {
        struct word *word = take("buckets", sizeof *word);
        word->chain = store->buckets[i % BUCKETS];
        store->buckets[i % BUCKETS] = word;
    }
    store->tree = grow(NULL, 10);
}

__attribute__((noinline)) static void fill(void)
{
    g_app = take("app", sizeof *g_app);
    g_app->store = take("app", sizeof *g_app->store);
    fill_store(g_app->store);
    for (int i = 0; i < JOBS; i++) {
        struct job *job = take("jobs", sizeof *job);
        job->command = take_text("jobs", 100);
        job->link = (struct list_head){g_jobs.next, &g_jobs};
        g_jobs.next->prev = &job->link;
        g_jobs.next = &job->link;
    }
    g_net.peers = take("peers", PEERS * sizeof(struct peer));
    for (int i = 0; i < PEERS; i++) {
        g_net.peers[i].inbox = take_text(i == 7 ? "inbox" : "peers", i == 7 ? 90000 : 500);
        g_net.peers[i].buddy = &g_net.peers[(i + 1) % PEERS];
    }
    g_pool = take("pool", POOL_BYTES);
    g_config = (struct config *)((char *)g_pool + 4096);
    g_config->text = take_text("config", 50000);
    g_header = take("message", sizeof(struct message));
    g_too_small = take("small", 24);
    t_scratch = take_text("scratch", 70000);
}

/* Each of these is fewer hops from a root than the true owner. */
__attribute__((noinline)) static void plant(volatile uintptr_t *stack)
{
    struct store *store = g_app->store;
    g_cursor = store->routes->next->next;
    g_app->number = (uintptr_t)store->tree->left + 16;
    stack[0] = (uintptr_t)store->buckets;
    stack[1] = (uintptr_t)g_jobs.next;
    stack[2] = (uintptr_t)store;
}

__attribute__((noinline)) static void serve(void)
{
    volatile uintptr_t stale[3] = {0};
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        size_t i = 0;
        while (accounts[i].name != NULL && strcmp(accounts[i].name, line) != 0) {
            i++;
        }
        if (strcmp(line, "plant") == 0) {
            plant(stale);
        }
        g_net.count = strcmp(line, "copy") == 0 ? (long)g_app->store->batch : g_net.count;
        host_say("%zu", accounts[i].bytes);
    }
}

int main(void)
{
    fill();
    struct draft *drafts = NULL;
    for (int i = 0; i < DRAFTS; i++) {
        struct draft *draft = take("drafts", sizeof *draft);
        draft->next = drafts;
        drafts = draft;
    }
    serve();
    return drafts->lines[0] != 0 || t_scratch[0] != 't';
}
