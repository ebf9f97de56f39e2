/* Allocates under frames of every shape. Each call site has a size of its own. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/hosts/machine.h"
#include "tests/hosts/profiled/steps.h"

/* After a call, so that it does not become a jump. */
#define STAY() host_keep(NULL)

static volatile size_t some = 100;

FRAME void leaf(size_t size)
{
    host_keep(malloc(size));
}

FRAME void with_alloca(size_t size)
{
    host_keep(alloca(some += 160));
    leaf(size);
    STAY();
}

FRAME void realigned(size_t size)
{
    _Alignas(256) char buffer[256];
    host_keep(buffer);
    host_keep(alloca(some));
    with_alloca(size);
    STAY();
}

FRAME void with_large_frame(size_t size)
{
    char buffer[300000];
    host_keep(buffer);
    leaf(size);
    STAY();
}

FRAME void handler(int number)
{
    leaf(number == SIGUSR1 ? 1004 : 1005);
    STAY();
}

FRAME void interrupted(int number, int flags)
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    CHECK(raise(number) == 0);
}

FRAME void coroutine(void)
{
    leaf(1006);
    STAY();
}

FRAME void *thread_main(void *unused)
{
    leaf(1007);
    return host_keep(unused);
}

/* Twice, since the second time goes by the rules that the first has left. */
FRAME void shapes(void)
{
    static char stacks[2][65536];
    sigaltstack(&(stack_t){.ss_sp = stacks[0], .ss_size = sizeof stacks[0]}, NULL);
    for (volatile int round = 0; round < 2; round++) {
        with_alloca(1001);
        realigned(1002);
        with_large_frame(1003);
        interrupted(SIGUSR1, 0);
        interrupted(SIGUSR2, SA_ONSTACK);
        ucontext_t here;
        ucontext_t there;
        getcontext(&there);
        there.uc_stack = (stack_t){.ss_sp = stacks[1], .ss_size = sizeof stacks[1]};
        there.uc_link = &here;
        makecontext(&there, coroutine, 0);
        swapcontext(&here, &there);
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, thread_main, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

FRAME void recurse(int depth)
{
    depth > 0 ? recurse(depth - 1) : leaf(2001);
    STAY();
}

static void deep(void)
{
    recurse(500);
}

/* Both call malloc(size). One has no unwind table, and sets its frame pointer as it is told; the
 * other's table finds the caller by a register that the profiler does not follow. */
void *without_table(size_t size, void *frame_pointer);
void *by_register(size_t size);
__asm__(MACHINE_ODD_FRAMES);

static void unusual(void)
{
    without_table(2002, NULL);
    by_register(2003);
    STAY();
}

/* The frame pointer leads to a false frame above the stack, which is then unmapped. */
static void *mislead(void *above)
{
    uint64_t *frame = (uint64_t *)((char *)above + getpagesize()) - 2;
    for (size_t i = 0; i < 300; i++) {
        frame[1] = (uintptr_t)(i % 2 == 0 ? (char *)shapes : (char *)vsnprintf) + i * 3;
        free(without_table(2004, frame));
    }
    munmap(above, getpagesize());
    return without_table(2005, frame);
}

static void misleading(void)
{
    enum {
        STACK_BYTES = 1 << 18
    };
    size_t page = getpagesize();
    char *stack = mmap(NULL, STACK_BYTES + 2 * page, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + STACK_BYTES + page, page, PROT_NONE);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, STACK_BYTES);
    CHECK(pthread_create(&thread, &attributes, mislead, stack + STACK_BYTES) == 0);
    pthread_join(thread, NULL);
}

int main(void)
{
    static const struct step steps[] = {STEP(shapes), STEP(deep), STEP(unusual), STEP(misleading)};
    return SERVE(steps);
}
