/* Takes memory from elsewhere than malloc(), as each line says, and answers how many bytes of it
 * are resident and private.
 *
 * Built with -DOWN_MALLOC=NAME, it can also call an allocator that is linked in. */
/* build: -ldl */
#include <dlfcn.h>
#include <sys/mman.h>

#include "tests/hosts/host.h"

enum {
    BYTES = 16 << 20,
    BLOCK_BYTES = 4096
};

static char zeroed[BYTES];

static char *map(void)
{
    char *area = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(area, BYTES, MADV_NOHUGEPAGE);
    return area;
}

static int fill(void *area)
{
    host_keep(memset(host_keep(area), 1, BYTES));
    return BYTES;
}

static int fill_blocks(void *(*allocate)(size_t))
{
    for (int i = 0; i < BYTES / BLOCK_BYTES; i++) {
        host_keep(memset(host_keep(allocate(BLOCK_BYTES)), 1, BLOCK_BYTES));
    }
    return BYTES;
}

static int take(const char *way)
{
    char library[128];
    char function[64];
    if (sscanf(way, "load %127s %63s", library, function) == 2) {
        return fill_blocks(dlsym(dlopen(library, RTLD_NOW | RTLD_LOCAL), function));
    }
    if (sscanf(way, "touch %127s %63s", library, function) == 2) {
        void *(*allocate)(size_t) = dlsym(dlopen(library, RTLD_NOW | RTLD_LOCAL), function);
        host_keep(memset(host_keep(allocate(BLOCK_BYTES)), 1, BLOCK_BYTES));
        return BLOCK_BYTES;
    }
    if (strcmp(way, "namespace") == 0) {
        return fill_blocks(dlsym(dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW), "malloc"));
    }
#ifdef OWN_MALLOC
    void *OWN_MALLOC(size_t size);
    if (strcmp(way, "own") == 0) {
        return fill_blocks(OWN_MALLOC);
    }
#endif
    if (strcmp(way, "malloc") == 0) {
        fill_blocks(malloc);
        fill(malloc(BYTES));
        return 0;
    }
    if (strcmp(way, "free_unseen") == 0) {
        void (*release)(void *) = dlsym(RTLD_DEFAULT, "tc_free");
        release(host_keep(malloc(BYTES)));
        return 0;
    }
    if (strcmp(way, "static") == 0) {
        return fill(zeroed);
    }
    if (strcmp(way, "shared") == 0) {
        fill(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
        return 0;
    }
    char *area = map();
    if (strcmp(way, "wiped") == 0) {
        madvise(area, BYTES, MADV_WIPEONFORK);
    }
    if (strcmp(way, "only_read") == 0) {
        return memchr(host_keep(area), 1, BYTES) != NULL;
    }
    if (strcmp(way, "unforked") == 0) {
        madvise(area, BYTES, MADV_DONTFORK);
    }
    return fill(area);
}

int main(void)
{
    host_say("ready");
    for (const char *line = NULL; (line = host_listen()) != NULL;) {
        host_say("%d", take(line));
    }
    return 0;
}
