/* Allocates on small stacks, and tells how much of them that took. */
/* build: -Wl,-z,now -ldl */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include <new>

#include "tests/hosts/host.h"

enum {
    STACK_BYTES = 64 * 1024,
    PAINT = 0xa5,
    THREADS = 48,
    TURNS = 20000
};

static void *block;
static void *library;
static const char *volatile words = "some words";

static void keep(void *kept)
{
    block = host_keep(kept);
}

static void *map(size_t bytes)
{
    return mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void allocate_in_handler(int)
{
    free(host_keep(malloc(77)));
}

static void release()
{
    free(block);
    keep(nullptr);
}

/* Each is measured by itself, so a call that needs much stack cannot hide another. */
static const struct {
    const char *name;
    void (*run)();
} calls[] = {
    {"malloc", [] { keep(malloc(100)); }},
    {"realloc", [] { keep(realloc(block, 101)); }},
    {"reallocarray", [] { keep(reallocarray(block, 2, 51)); }},
    {"free", release},
    {"calloc", [] { keep(calloc(2, 50)); }},
    {"free", release},
    {"memalign", [] { keep(memalign(16, 100)); }},
    {"free", release},
    {"aligned_alloc", [] { keep(aligned_alloc(16, 96)); }},
    {"free", release},
    {"posix_memalign", [] { keep(posix_memalign(&block, 16, 100) == 0 ? block : nullptr); }},
    {"free", release},
    {"valloc", [] { keep(valloc(100)); }},
    {"free", release},
    {"pvalloc", [] { keep(pvalloc(100)); }},
    {"free", release},
    {"strdup", [] { keep(strdup(words)); }},
    {"free", release},
    {"new", [] { keep(operator new(100)); }},
    {"delete", [] { operator delete(block), keep(nullptr); }},
    {"new[]", [] { keep(operator new[](100, std::nothrow)); }},
    {"delete[]", [] { operator delete[](block), keep(nullptr); }},
    {"mmap", [] { keep(map(1 << 20)); }},
    {"mremap", [] { keep(mremap(block, 1 << 20, 2 << 20, MREMAP_MAYMOVE)); }},
    {"munmap", [] { munmap(block, 2 << 20), keep(nullptr); }},
    {"dlopen", [] { library = dlopen(nullptr, RTLD_NOW); }},
    {"dlclose", [] { dlclose(library), keep(nullptr); }},
    {"handler", [] { raise(SIGUSR1), keep(nullptr); }},
};

static void run_on(char *stack, size_t bytes, void (*run)())
{
    static ucontext_t caller;
    static ucontext_t coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack.ss_sp = stack;
    coroutine.uc_stack.ss_size = bytes;
    coroutine.uc_link = &caller;
    makecontext(&coroutine, run, 0);
    swapcontext(&caller, &coroutine);
}

/* Answers with a JSON list of names and bytes. */
static void measure()
{
    alignas(64) static char stack[STACK_BYTES];
    char line[2048];
    int length = 0;
    for (const auto &call : calls) {
        memset(stack, PAINT, sizeof stack);
        run_on(stack, sizeof stack, call.run);
        int unused = 0;
        while (stack[unused] == (char)PAINT) {
            unused++;
        }
        length += snprintf(line + length, sizeof line - (size_t)length,
                           ",{\"name\":\"%s\",\"bytes\":%d}", call.name, STACK_BYTES - unused);
    }
    host_say("{\"calls\":[%s]}", line + 1);
}

static void run_cramped()
{
    size_t page = (size_t)getpagesize();
    char *guard = (char *)map(2 * page);
    mprotect(guard, page, PROT_NONE);
    run_on(guard + page, 4096, [] { free(host_keep(malloc(4001))); });
    host_say("ok");
}

static uintptr_t own_stack;
static volatile int ticks;
static volatile int stray_ticks;

static void on_tick(int)
{
    bool is_astray = own_stack - (uintptr_t)__builtin_frame_address(0) > 1 << 20;
    stray_ticks = stray_ticks + is_astray;
    ticks = ticks + 1;
}

/* No cached rule leads through a signal's frame, so most of this time is spent in libunwind. */
static void count_stray_ticks()
{
    own_stack = (uintptr_t)__builtin_frame_address(0);
    signal(SIGALRM, on_tick);
    itimerval timer = {{0, 500}, {0, 500}};
    setitimer(ITIMER_REAL, &timer, nullptr);
    while (ticks < 400) {
        raise(SIGUSR1);
    }
    timer = {};
    setitimer(ITIMER_REAL, &timer, nullptr);
    host_say("%d", stray_ticks);
}

template <int depth> __attribute__((noinline)) static void descend(size_t size)
{
    if constexpr (depth > 0) {
        descend<depth - 1>(size);
    } else {
        free(host_keep(malloc(size)));
    }
    host_keep(nullptr);
}

template <int depth> static void *churn(void *)
{
    for (int i = 0; i < TURNS; i++) {
        descend<depth>(3000 + depth);
    }
    return nullptr;
}

static void run_crowd()
{
    void *(*const kinds[])(void *) = {churn<10>, churn<20>, churn<30>};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], nullptr, kinds[i % 3], nullptr);
    }
    for (pthread_t thread : threads) {
        pthread_join(thread, nullptr);
    }
    host_say("%d", THREADS / 3 * TURNS);
}

int main()
{
    signal(SIGUSR1, allocate_in_handler);
    host_say("ready");
    for (const char *line = host_listen(); line != nullptr; line = host_listen()) {
        if (strcmp(line, "measure") == 0) {
            measure();
        } else if (strcmp(line, "cramped") == 0) {
            run_cramped();
        } else if (strcmp(line, "ticks") == 0) {
            count_stray_ticks();
        } else {
            run_crowd();
        }
    }
    return 0;
}
