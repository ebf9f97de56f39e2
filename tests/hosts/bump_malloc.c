/* A malloc() to preload, whose heap hpcmd cannot walk. It takes blocks from the end of one mapping.
 * A freed block goes on the list for its size, unless it is large or the last.
 */
/* build: -shared -fPIC -fno-builtin -Wl,-Bsymbolic */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    UNIT = 16, /* the unit before a block has its size */
    LISTS = 512,
    HEAP_BYTES = 1 << 30
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *heap;
static size_t used_bytes;
static size_t in_use_bytes;
static void *lists[LISTS];

size_t malloc_usable_size(void *block)
{
    return block != NULL ? ((size_t *)block)[-1] : 0;
}

static void *cut(size_t alignment, size_t size)
{
    if (heap == NULL) {
        heap = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    }
    size_t start = used_bytes + UNIT;
    start += -((uintptr_t)heap + start) & (alignment - 1);
    if (heap == MAP_FAILED || start + size > HEAP_BYTES) {
        return NULL;
    }
    used_bytes = start + size;
    memcpy(heap + start - sizeof size, &size, sizeof size);
    return heap + start;
}

void *memalign(size_t alignment, size_t size)
{
    size = size > HEAP_BYTES ? HEAP_BYTES : size == 0 ? UNIT : (size + UNIT - 1) / UNIT * UNIT;
    pthread_mutex_lock(&lock);
    void **block = size / UNIT < LISTS && alignment <= UNIT ? lists[size / UNIT] : NULL;
    if (block != NULL) {
        lists[size / UNIT] = *block;
    } else {
        block = cut(alignment > UNIT ? alignment : UNIT, size);
    }
    in_use_bytes += malloc_usable_size(block);
    pthread_mutex_unlock(&lock);
    return block;
}

static void release(void *block)
{
    size_t size = malloc_usable_size(block);
    if (block == NULL) {
        return;
    }
    pthread_mutex_lock(&lock);
    in_use_bytes -= size;
    if ((char *)block + size == heap + used_bytes) {
        used_bytes -= UNIT + size;
    } else if (size / UNIT < LISTS) {
        *(void **)block = lists[size / UNIT];
        lists[size / UNIT] = block;
    }
    pthread_mutex_unlock(&lock);
}

void free(void *block)
{
    release(block);
}

void *malloc(size_t size)
{
    return memalign(UNIT, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = memalign(alignment, size);
    return *block != NULL ? 0 : ENOMEM;
}

void *calloc(size_t count, size_t size)
{
    void *block = __builtin_mul_overflow(count, size, &size) ? NULL : memalign(UNIT, size);
    return block != NULL ? memset(block, 0, size) : NULL;
}

void *realloc(void *old, size_t size)
{
    void *block = memalign(UNIT, size);
    if (block != NULL && old != NULL) {
        memcpy(block, old, size < malloc_usable_size(old) ? size : malloc_usable_size(old));
        release(old);
    }
    return block;
}
