/* Allocates in every way that C has. Each call site has a size of its own. */
/* build: -fno-builtin */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/hosts/machine.h"
#include "tests/hosts/profiled/steps.h"

enum {
    FORMS = 12,
    ROUNDS = 10,
    KEPT = 7
};

#define PAGE ((size_t)getpagesize())
static volatile size_t too_much = SIZE_MAX / 2;
static void *(*volatile allocator_in_data)(size_t) = malloc;
static void *blocks[ROUNDS][FORMS];
static volatile int rounds = ROUNDS;

FRAME void allocate_each_form(void **out)
{
    static char letters[2000];
    memset(letters, 'x', sizeof letters - 1);
    out[0] = malloc(1001);
    out[1] = calloc(2, 501);
    out[2] = malloc(5);
    out[2] = realloc(out[2], 1003);
    out[3] = reallocarray(NULL, 4, 251);
    out[4] = memalign(64, 1005);
    out[5] = aligned_alloc(64, 1024);
    CHECK(posix_memalign(&out[6], 64, 1006) == 0);
    out[7] = valloc(1007);
    out[8] = strdup(letters + sizeof letters - 1008);
    out[9] = strndup(letters, 1008);
    CHECK(asprintf((char **)&out[10], "%.76s", letters) == 76);
    out[11] = allocator_in_data(1011);
}

static void forms(void)
{
    for (int round = 0; round < rounds; round++) {
        allocate_each_form(blocks[round]);
    }
    for (int round = KEPT; round < rounds; round++) {
        for (int form = 0; form < FORMS; form++) {
            free(blocks[round][form]);
        }
    }
}

static void failures(void)
{
    void *block = malloc(2001);
    errno = 0;
    CHECK(realloc(host_keep(block), too_much) == NULL && errno == ENOMEM);
    CHECK(reallocarray(host_keep(block), too_much + 1, 2) == NULL);
    errno = 0;
    CHECK(malloc(too_much) == NULL && errno == ENOMEM);
    CHECK(calloc(too_much, 4) == NULL);
    CHECK(posix_memalign(&block, 3, 2002) == EINVAL);
    errno = EDOM;
    CHECK(realloc(malloc(2003), 0) == NULL);
    free(calloc(1, 2004));
    free(NULL);
    CHECK(errno == EDOM);
}

FRAME char *map(size_t pages, int protection)
{
    return host_keep(mmap(NULL, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void mappings(void)
{
    errno = EDOM;
    char *holed = map(100, PROT_READ);
    CHECK(munmap(holed + 10 * PAGE, 20 * PAGE) == 0 && munmap(holed + 99 * PAGE, 1) == 0);
    char *moved = mremap(map(7, PROT_READ), 7 * PAGE, 300 * PAGE, MREMAP_MAYMOVE);
    map(1000, PROT_NONE);
    CHECK(errno == EDOM);
    CHECK(mremap(moved, 300 * PAGE, 400 * PAGE, -1) == MAP_FAILED && errno == EINVAL);
    CHECK(munmap(moved + 1, PAGE) != 0 && map(too_much / PAGE, PROT_READ) == MAP_FAILED);
}

static void huge(void)
{
    host_keep(malloc(200 << 20));
}

FRAME void small_blocks(void)
{
    for (int i = 0; i < 1000000; i++) {
        host_keep(malloc(24));
    }
}

/* In turns, so that a sampler with a fixed stride, or one that favours a size, is found out. */
FRAME void mixed_blocks(void)
{
    for (int i = 0; i < 4000; i++) {
        host_keep(malloc(16384 - 2000));
        host_keep(malloc(2000));
    }
}

FRAME void large_blocks(void)
{
    for (int i = 0; i < 1000; i++) {
        host_keep(malloc(40000));
    }
}

static void crowd(void)
{
    small_blocks();
    mixed_blocks();
    large_blocks();
}

/* One library after the other, at the same address. They are found by the program's RUNPATH. */
static void plugins(void)
{
    const char *names[] = {"libfirst.so", "libsecond.so"};
    Dl_info places[2];
    for (volatile int i = 0; i < 2; i++) {
        void *library = dlopen(names[i], RTLD_LAZY);
        CHECK(library != NULL);
        void *(**allocate)(void) = dlsym(library, "plugin_allocate");
        CHECK(dladdr(allocate, &places[i]) != 0);
        host_keep((*allocate)());
        CHECK(dlclose(library) == 0);
    }
    CHECK(places[0].dli_fbase == places[1].dli_fbase);
}

/* Such a library gets libc's malloc() whichever the program has, and binds free() later. */
static void deep_plugin(void)
{
    static void *library;
    static void *block;
    if (library == NULL) {
        library = dlopen("./libfirst.so", RTLD_LAZY | RTLD_DEEPBIND);
        CHECK(library != NULL);
        block = (*(void *(**)(void))dlsym(library, "plugin_allocate"))();
    } else {
        ((void (*)(void *))dlsym(library, "plugin_free"))(block);
    }
}

/* The child serves the steps from here on. */
static void child(void)
{
    int status = 0;
    if (fork() != 0) {
        CHECK(wait(&status) > 0 && status == 0);
        _exit(0);
    }
    host_say("%d", getpid());
}

static bool is_in_agent(void *function)
{
    Dl_info info;
    CHECK(dladdr(function, &info) != 0);
    return strstr(info.dli_fname, "hpcmd") != NULL;
}

static int count_hooks(void)
{
    return is_in_agent(malloc) + is_in_agent(free) + is_in_agent(mmap) +
           is_in_agent(allocator_in_data) + is_in_agent(dlsym(RTLD_DEFAULT, "malloc")) +
           is_in_agent(dlsym(RTLD_DEFAULT, "free")) + is_in_agent(dlsym(RTLD_DEFAULT, "dlclose")) +
           is_in_agent(dlvsym(RTLD_DEFAULT, "dlclose", MACHINE_FIRST_GLIBC));
}

static void hooked(void)
{
    CHECK(count_hooks() == 8);
}

static void unhooked(void)
{
    CHECK(count_hooks() == 0);
}

int main(void)
{
    static const struct step steps[] = {
        STEP(forms),   STEP(failures), STEP(mappings), STEP(huge),        STEP(crowd),
        STEP(plugins), STEP(child),    STEP(hooked),   STEP(deep_plugin), STEP(unhooked)};
    return SERVE(steps);
}
