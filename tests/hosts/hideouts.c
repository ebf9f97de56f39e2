/* Keeps one block in each place where a leak checker might not look. Any input makes it forget
 * them all, and it answers with how many there were. The first argument is tls_plugin's path.
 */
/* build: -Wl,-z,now */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/hosts/host.h"
#include "tests/hosts/machine.h"

enum {
    STACK_BYTES = 64 * 1024
};

#define PAGE_BYTES getpagesize()

typedef void *volatile place;

/* Inverted, so that they keep nothing alive themselves. */
static uintptr_t places[64];
static place *reserved[2];
static size_t reserved_count;
static atomic_size_t place_count;
static atomic_size_t block_count;
static atomic_bool forgetting;
static atomic_bool is_in_register;
static sem_t done;
static void **(*plugin_slot)(void);
static pthread_key_t keys[40]; /* glibc allocates room for all but the first 32 */
static _Thread_local place in_tls;
static place filler;
static place to_middle;
static place to_last_byte;
static ucontext_t coroutines[3];
static pthread_t unjoined;
static stack_t signal_stack;

/* The size tells which block was missed. */
static size_t next_size(void)
{
    return 2008 + 16 * block_count++;
}

__attribute__((noinline)) static void wipe_stack(void)
{
    char below[8192];
    explicit_bzero(below, sizeof below);
    machine_clear_registers();
}

__attribute__((noinline)) static void fill(place *where, size_t eighths)
{
    size_t size = next_size();
    char *block = calloc(1, size);
    *where = block + (size - 1) * eighths / 8;
    places[place_count++] = ~(uintptr_t)where;
}

static void hide(place *where)
{
    fill(where, 0);
    wipe_stack();
}

/* For a place whose thread saves its scratch registers in memory, where a copy would outlast it. */
static void reserve(place *where)
{
    reserved[reserved_count++] = where;
}

static void stay(void)
{
    wipe_stack();
    sem_post(&done);
    for (;;) {
        pause();
    }
}

static place *map_page(int flags, int fd)
{
    return mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, flags, fd, 0);
}

__attribute__((noinline)) static void hide_in_thread_data(void)
{
    hide(&in_tls);
    hide(plugin_slot());
    pthread_setspecific(keys[0], calloc(1, next_size()));
    pthread_setspecific(keys[39], calloc(1, next_size()));
}

static void forget_keys(void)
{
    pthread_setspecific(keys[0], NULL);
    pthread_setspecific(keys[39], NULL);
}

static void *keep_in_thread_data(void *unused)
{
    place local = NULL;
    hide(&local);
    hide_in_thread_data();
    wipe_stack();
    sem_post(&done);
    while (!forgetting) {
        usleep(1000);
    }
    forget_keys();
    stay();
    return unused;
}

static void *keep_in_register(void *unused)
{
    uintptr_t block = ~(uintptr_t)calloc(1, next_size());
    __asm__ volatile("" : "+r"(block));
    wipe_stack();
    sem_post(&done);
    for (block = ~block; !forgetting; is_in_register = true) {
        __asm__ volatile("" : "+r"(block));
    }
    __asm__ volatile("" : "=r"(block) : "0"(0));
    stay();
    return unused;
}

static void enter_coroutine(ucontext_t *coroutine, void *stack, void (*run)(void))
{
    ucontext_t caller;
    getcontext(coroutine);
    coroutine->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    coroutine->uc_link = &caller;
    makecontext(coroutine, run, 0);
    swapcontext(&caller, coroutine);
}

static void keep_and_yield(void)
{
    static size_t next;
    place local = NULL;
    hide(&local);
    ucontext_t *self = &coroutines[next++];
    /* swapcontext() saves the registers of further arguments, in which calloc() may leave a copy.
     */
    void (*volatile swap)(void) = (void (*)(void))swapcontext;
    ((int (*)(ucontext_t *, ucontext_t *, long, long, long, long))swap)(self, self->uc_link, 0, 0,
                                                                        0, 0);
}

static void keep_and_stay(void)
{
    place local = NULL;
    hide(&local);
    stay();
}

static void *keep_under_coroutine(void *unused)
{
    place local = NULL;
    reserve(&local);
    enter_coroutine(&coroutines[2], calloc(1, STACK_BYTES), keep_and_stay);
    return unused;
}

static void on_signal(int signal)
{
    (void)signal;
    keep_and_stay();
}

static void *keep_under_signal(void *unused)
{
    place local = NULL;
    reserve(&local);
    signal_stack = (stack_t){.ss_sp = calloc(1, STACK_BYTES), .ss_size = STACK_BYTES};
    sigaltstack(&signal_stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    return unused;
}

static void *return_block(void *unused)
{
    (void)unused;
    void *block = calloc(1, next_size());
    sem_post(&done);
    return block;
}

static pthread_t start(void *(*run)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    sem_wait(&done);
    return thread;
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* The ended thread's control block is still at its top. */
static place *map_former_stack(void)
{
    char *guard = mmap(NULL, PAGE_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(guard, PAGE_BYTES, PROT_NONE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, guard + PAGE_BYTES, STACK_BYTES);
    pthread_t thread;
    pthread_create(&thread, &attributes, do_nothing, NULL);
    pthread_join(thread, NULL);
    /* It still points to a freed table of glibc's, where the next block would lie without a cache.
     */
    filler = malloc(1000);
    return (place *)(guard + PAGE_BYTES);
}

__attribute__((noinline)) static place *hide_in_mappings(void)
{
    hide(map_former_stack());
    hide(map_page(MAP_PRIVATE | MAP_ANONYMOUS, -1));
    hide(map_page(MAP_SHARED | MAP_ANONYMOUS, -1));
    hide(map_page(MAP_PRIVATE, open("/proc/self/exe", O_RDONLY)));
    hide(sbrk(PAGE_BYTES));
    place *unforked = map_page(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    madvise((void *)unforked, PAGE_BYTES, MADV_DONTFORK);
    hide(unforked);
    place *sealed = map_page(MAP_PRIVATE | MAP_ANONYMOUS, -1);
    hide(sealed);
    mprotect((void *)sealed, PAGE_BYTES, PROT_READ);
    return sealed;
}

__attribute__((noinline)) static void hide_elsewhere(void)
{
    fill(&to_middle, 4);
    fill(&to_last_byte, 8);
    hide_in_thread_data();
    enter_coroutine(&coroutines[0], calloc(1, STACK_BYTES), keep_and_yield);
    enter_coroutine(&coroutines[1],
                    mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0),
                    keep_and_yield);
    pthread_detach(start(keep_in_thread_data));
    start(keep_in_register);
    while (!is_in_register) {
        usleep(1000);
    }
    start(keep_under_coroutine);
    start(keep_under_signal);
    hide(reserved[0]);
    hide(reserved[1]);
    unjoined = start(return_block);
}

__attribute__((noinline)) static void forget(place *sealed)
{
    mprotect((void *)sealed, PAGE_BYTES, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < place_count; i++) {
        *(place *)~places[i] = NULL; /* NOLINT(performance-no-int-to-ptr) */
    }
    forget_keys();
    forgetting = true;
    sem_wait(&done);
    sem_wait(&done);
    /* The joined thread's control block goes on pointing to its result. */
    void *result = NULL;
    pthread_join(unjoined, &result);
    free(result);
}

int main(int count, char **arguments)
{
    sem_init(&done, 0, 0);
    *(void **)&plugin_slot = dlsym(dlopen(arguments[count - 1], RTLD_NOW), "plugin_slot");
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++) {
        pthread_key_create(&keys[i], NULL);
    }
    place *sealed = hide_in_mappings();
    hide_elsewhere();
    wipe_stack();
    host_say("ready");
    while (host_listen() != NULL) {
        forget(sealed);
        wipe_stack();
        host_say("%zu", block_count - 1);
    }
    return 0;
}
