/* Usage: holdings [SESSIONS]. Keeps memory in the ways that programs commonly do, and counts each
 * holder's blocks by the allocator's own sizes.
 *
 * Answers a holder's name with "BYTES BLOCKS", "chain" and "lost" with three addresses, and "grow"
 * by adding 1000 sessions and emptying `table`.
 */
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <malloc.h>
#include <map>
#include <new>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
#include <unordered_map>
#include <vector>

#define NOINLINE __attribute__((noinline))

struct account {
    const char *name;
    size_t bytes;
    size_t blocks;
};

static account accounts[] = {{"session_cache", 0, 0}, {"by_id", 0, 0},  {"backlog", 0, 0},
                             {"table", 0, 0},         {"shared", 0, 0}, {"worker", 0, 0},
                             {"leaked", 0, 0},        {"other", 0, 0}};
static account *paying = &accounts[7];

/* Keeps the compiler from removing a block or the stores to it. */
static void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

/* Removes stale copies of pointers from the stack and from the registers that a call may change. */
__attribute__((noinline, zero_call_used_regs("all"))) static void scrub()
{
    char dead[32768];
    explicit_bzero(dead, sizeof dead);
}

static void charge(const char *name)
{
    for (account &each : accounts) {
        paying = strcmp(each.name, name) == 0 ? &each : paying;
    }
}

NOINLINE void *operator new(size_t size)
{
    /* All of it is cleared, since a stale word would be a pointer. */
    void *block = keep(malloc(size));
    keep(memset(block, 0, malloc_usable_size(block)));
    paying->bytes += malloc_usable_size(block);
    paying->blocks++;
    return block;
}

NOINLINE void operator delete(void *block) noexcept
{
    paying->bytes -= malloc_usable_size(block);
    paying->blocks--;
    free(block);
}

void operator delete(void *block, size_t /*size*/) noexcept
{
    operator delete(block);
}

struct Session {
    virtual ~Session() = default;
    std::vector<char> text = std::vector<char>(1400);
};

struct script {
};

template <typename Tag> struct Widget {
    virtual ~Widget() = default;
    std::vector<char> pixels = std::vector<char>(100000);
};

struct Link {
    char before[24];
    Link *next;
};

std::map<int, Session *> session_cache;
std::unordered_map<int, Session *> by_id;
std::list<Session> backlog;
/* Without symbols, a table is taken to include the pointers just beside it. */
struct {
    char before[512];
    void *slots[1000];
    char after[512];
} table;
/* With symbols or without, these two are too far apart to be one variable. */
alignas(256) Widget<script> *left_owner;
alignas(256) Widget<script> *right_owner;
alignas(256) Link *chain[3];
Widget<script> *hostile __asm__("\"</script><script>document.write(6*7+'pwned')</script><!--\"");
static uintptr_t hidden_leak;
static sem_t started;

static void add_sessions(size_t count)
{
    charge("session_cache");
    for (size_t i = 0; i < count; i++) {
        session_cache[static_cast<int>(session_cache.size())] = new Session;
    }
}

static Link *new_links(size_t count, Link *last)
{
    for (; count > 0; count--) {
        last = static_cast<Link *>(keep(new Link{{}, last}));
    }
    return last;
}

static NOINLINE void fill(size_t sessions)
{
    add_sessions(sessions);
    charge("by_id");
    for (size_t i = 0; i < sessions / 3; i++) {
        by_id[static_cast<int>(i)] = new Session;
    }
    charge("backlog");
    backlog.resize(sessions / 5);
    charge("table");
    for (void *&slot : table.slots) {
        slot = operator new(200);
    }
    charge("shared");
    left_owner = right_owner = new Widget<script>;
    charge("leaked");
    hidden_leak = ~reinterpret_cast<uintptr_t>(new_links(3, nullptr));
    charge("other");
    hostile = new Widget<script>;
    /* The long way round comes first. */
    chain[2] = new_links(3, nullptr);
    chain[0] = new_links(5, chain[2]->next);
}

static void *work(void * /*unused*/)
{
    pthread_setname_np(pthread_self(), "w\xc3\xb6rker\xf0\x9f\x94\xa5");
    charge("worker");
    void *volatile own = operator new(70000);
    void *volatile borrowed = &backlog.back();
    scrub();
    sem_post(&started);
    while (own != borrowed) {
        pause();
    }
    return nullptr;
}

static NOINLINE void answer(const char *line)
{
    for (const account &each : accounts) {
        if (strcmp(each.name, line) == 0) {
            printf("%zu %zu\n", each.bytes, each.blocks);
            return;
        }
    }
    if (strcmp(line, "grow") == 0) {
        add_sessions(1000);
        charge("table");
        for (void *&slot : table.slots) {
            operator delete(slot);
            slot = nullptr;
        }
        printf("done\n");
        return;
    }
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it was hidden from the scan
    Link *first = strcmp(line, "lost") == 0 ? reinterpret_cast<Link *>(~hidden_leak) : chain[2];
    printf("%p %p %p\n", static_cast<void *>(first), static_cast<void *>(first->next),
           static_cast<void *>(first->next->next));
}

int main(int argc, char **argv)
{
    /* Unbuffered, so that talking allocates nothing. */
    setvbuf(stdin, nullptr, _IONBF, 0);
    setvbuf(stdout, nullptr, _IONBF, 0);
    fill(argc > 1 ? strtoul(argv[1], nullptr, 10) : 3000);
    scrub();
    pthread_t worker;
    sem_init(&started, 0, 0);
    pthread_create(&worker, nullptr, work, nullptr);
    sem_wait(&started);
    void *volatile cursor = &*session_cache.find(7);
    printf("ready\n");
    for (char line[64]; cursor != nullptr && scanf("%63s", line) == 1;) {
        answer(line);
        scrub();
    }
    _exit(0);
}
