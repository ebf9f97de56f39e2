/* On its first line of input, builds a graph whose retained sizes are known. */
/* build: -Wl,-z,now */
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/hosts/ledger.h"

void *list_head;
void *tree_root;
void *ring;
void *diamond;
void *shared_left;
void *shared_right;
void *interior;
void *past_the_end;
void *arrays[12];
void *sizes[80];
void *many[40000];
void *secrets[3];
__thread void *thread_local_block;

static sem_t go;
static volatile bool placed;
static uintptr_t disguised;

static void *make_list(const char *name, size_t length, size_t *bytes)
{
    void **head = NULL;
    for (size_t i = 0; i < length; i++) {
        void **node = fresh(40);
        node[i % 5] = head;
        *bytes += size_of(node);
        record(name, node, *bytes, head != NULL);
        head = node;
    }
    return head;
}

static void *make_tree(int depth, size_t *bytes) /* NOLINT(misc-no-recursion) */
{
    void **node = fresh(24 + 100 * (size_t)depth);
    size_t retained = size_of(node);
    for (int side = 0; side < 2 && depth > 0; side++) {
        node[side] = make_tree(depth - 1, &retained);
    }
    record("tree", node, retained, depth > 0 ? 2 : 0);
    *bytes += retained;
    return node;
}

/* Entered at its first node. A lost ring has no entry, so what each node retains is open. */
static void *make_ring(const char *name, bool lost)
{
    void **nodes[3] = {fresh(56), fresh(56), fresh(56)};
    for (size_t i = 0; i < 3; i++) {
        nodes[i][0] = nodes[(i + 1) % 3];
        record(name, nodes[i], lost ? 0 : (3 - i) * 56, 1);
    }
    return nodes[0];
}

static void make_shapes(void)
{
    list_head = make_list("list", 1000, &(size_t){0});
    tree_root = make_tree(7, &(size_t){0});
    ring = make_ring("ring", false);

    void **top = fresh(24);
    void *bottom = leaf("bottom", fresh(1000));
    for (size_t side = 0; side < 2; side++) {
        void **middle = fresh(24);
        middle[2] = bottom;
        top[side] = middle;
        record("middle", middle, 24, 1);
    }
    record("diamond", top, 3 * size_of(top) + size_of(bottom), 2);
    diamond = top;

    shared_left = shared_right = leaf("shared", fresh(200));
    void **outer = fresh(104);
    outer[12] = (char *)leaf("inner", fresh(5000)) + 4999;
    record("outer", outer, 104 + 5000, 1);
    interior = (char *)outer + 51;
    past_the_end = (char *)leaf("lost", fresh(88)) + 88;
}

/* Its last `filled` words are pointers. */
static void *make_array(const char *name, size_t size, size_t filled)
{
    void **array = fresh(size);
    size_t words = size_of(array) / sizeof(void *);
    filled = filled < words ? filled : words;
    for (size_t i = words - filled; i < words; i++) {
        array[i] = leaf("element", fresh(24));
    }
    record(name, array, size_of(array) + filled * 24, filled);
    return array;
}

static void make_arrays(void)
{
    /* 520 bytes, or 65 words, is the smallest block that is written as an array. */
    static const size_t filled[] = {1, 3, 4, 61, 62, 63, 64, 65};
    for (size_t i = 0; i < 8; i++) {
        arrays[i] = make_array("array", 520, filled[i]);
    }
    arrays[8] = make_array("full", 8000, SIZE_MAX);
    arrays[9] = make_array("mapped_array", 300000, 10);
    arrays[10] = leaf("mapped", fresh(3000000));
    arrays[11] = make_array("full_small", 504, SIZE_MAX);
    for (size_t i = 0; i < 80; i++) {
        sizes[i] = leaf("size", fresh(i * 8));
    }
    for (size_t i = 0; i < 40000; i++) {
        many[i] = i < 10 ? leaf("many", fresh(24)) : many[i % 10];
    }
    static const size_t secret_sizes[] = {72, 2000, 500000};
    for (size_t i = 0; i < 3; i++) {
        secrets[i] = leaf(i == 0 ? "small_secret" : "secret", fresh(secret_sizes[i]));
        snprintf(secrets[i], 72, "the password is swordfish %zu", i);
    }
}

static void make_leaks(void)
{
    make_list("lost", 10, &(size_t){0});
    make_ring("lost", true);
    void **lost = fresh(120);
    lost[0] = tree_root; /* must not take from what tree_root retains */
    leaf("lost", lost);
}

static NOINLINE void build(void *volatile *on_stack)
{
    make_shapes();
    make_arrays();
    make_leaks();
    *on_stack = leaf("stack", fresh(136));
    thread_local_block = leaf("tls", fresh(152));
    void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[100] = leaf("in_mapping", fresh(168));
    disguised = ~(uintptr_t)leaf("register", fresh(184));
}

/* The address is never in memory as it is. */
static void *hold_in_register(void *unused)
{
    sem_wait(&go);
    machine_hold_inverse(&disguised, &placed);
    return unused;
}

int main(void)
{
    void *volatile on_stack = NULL;
    void *volatile borrowed = NULL;
    pthread_t thread;
    sem_init(&go, 0, 0);
    pthread_create(&thread, NULL, hold_in_register, NULL);
    pthread_setname_np(thread, "keeper");
    host_say("ready");
    host_listen();
    build(&on_stack);
    borrowed = list_head; /* must not take from what list_head retains */
    sem_post(&go);
    while (!placed) {
        usleep(1000);
    }
    scrub();
    host_say("done");
    host_listen();
    return on_stack == NULL || borrowed == NULL;
}
