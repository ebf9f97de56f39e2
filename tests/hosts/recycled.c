/* Usage: recycled LEAST MOST SEED [threaded]. Loses blocks, and leaves their addresses all over
 * free chunks of LEAST to MOST bytes. Each line is answered with the number of lost blocks, after:
 *
 *   tls     puts a lost block's address into the agent's thread-local data
 *   global  puts one into the agent's globals
 *   context registers a command whose context is a new block
 *   write   has a thread block in a long write, whose buffer only the call's argument points to
 *   load    loads the library that is named next, and loads and unloads another
 */
/* build: -ldl -Wl,-z,now */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "common/heap/contexts.h"
#include "tests/hosts/ledger.h"

enum {
    LOST = 500,
    LOST_BYTES = 1000,
    CHUNKS = 600,
    WRITTEN_BYTES = 100000
};

/* Inverted, so that they are no pointers. */
static uintptr_t lost[LOST];
static volatile uintptr_t written;
void *fences[CHUNKS];
static int ends[2];

static NOINLINE void litter(size_t least, size_t most)
{
    uintptr_t *chunks[CHUNKS];
    for (size_t i = 0; i < LOST; i++) {
        lost[i] = ~(uintptr_t)fresh(LOST_BYTES);
    }
    for (size_t i = 0; i < CHUNKS; i++) {
        size_t span = (most - least) >> rand() % 12;
        chunks[i] = malloc(least + (size_t)rand() % (span + 1));
        fences[i] = fresh(size_of(chunks[i]));
        for (size_t word = 0; word < size_of(chunks[i]) / sizeof(uintptr_t); word++) {
            chunks[i][word] = ~lost[rand() % LOST];
        }
    }
    for (size_t i = 0; i < CHUNKS; i++) {
        free(host_keep(chunks[i]));
    }
}

static int plant(struct dl_phdr_info *module, size_t size, void *place)
{
    (void)size;
    if (strstr(module->dlpi_name, "libhpcmd") == NULL) {
        return 0;
    }
    if (strcmp(place, "tls") == 0) {
        /* Older versions of glibc leave dlpi_tls_data empty until this has been called. */
        uintptr_t *(*find)(size_t * index) = dlsym(RTLD_DEFAULT, "__tls_get_addr");
        find((size_t[]){module->dlpi_tls_modid, 0})[2] = ~lost[0];
        return 1;
    }
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        uint64_t start = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) != 0) {
            /* This is the one word of which we know that the agent does not need it. */
            struct range found = contexts_find((struct range){start, start + segment->p_memsz});
            ((uintptr_t *)found.start)[-1] = ~lost[1];
        }
    }
    return 1;
}

static void *write_long(void *unused)
{
    syscall(SYS_write, ends[1], ~written, WRITTEN_BYTES);
    return unused;
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

static NOINLINE void obey(const char *line)
{
    if (strcmp(line, "tls") == 0 || strcmp(line, "global") == 0) {
        if (dl_iterate_phdr(plant, (void *)line) != 1) {
            exit(1);
        }
    } else if (strcmp(line, "context") == 0) {
        int (*enter)(const char *, const char *, void *, void *, void *) =
            dlsym(RTLD_DEFAULT, "hpcmd_register");
        enter("mine", "", rest, fresh(54328), NULL);
    } else if (strcmp(line, "write") == 0 && pipe(ends) == 0) {
        written = ~(uintptr_t)fresh(WRITTEN_BYTES);
        pthread_create(&(pthread_t){0}, NULL, write_long, NULL);
        for (int waiting = 0; waiting == 0; usleep(10000)) {
            ioctl(ends[0], FIONREAD, &waiting);
        }
    } else if (strncmp(line, "load ", 5) == 0) {
        dlclose(dlopen("libm.so.6", RTLD_NOW));
        dlopen(line + 5, RTLD_NOW);
        dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
    }
}

int main(int count, char **arguments)
{
    /* Only the C library's list of streams leads to this one. */
    host_keep(fopen("/dev/null", "r"));
    if (count > 4) {
        pthread_create(&(pthread_t){0}, NULL, rest, NULL);
    }
    srand((unsigned)atoi(arguments[3]));
    litter((size_t)atoi(arguments[1]), (size_t)atoi(arguments[2]));
    scrub();
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        obey(line);
        scrub();
        host_say("%d", LOST);
    }
    return 0;
}
