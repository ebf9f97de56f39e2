#include "agent/runtime/mapper.h"

#include <pthread.h>
#include <sys/mman.h>

#include "agent/runtime/memory.h"
#include "common/os/system.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void memory_lock(void)
{
    pthread_mutex_lock(&lock);
}

void memory_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool mapper_reset_lock(void)
{
    bool was_free = pthread_mutex_trylock(&lock) == 0;
    /* musl keeps a list of the recursive mutexes that a thread holds. */
    if (was_free) {
        pthread_mutex_unlock(&lock);
    }
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    return was_free;
}

/* A snapshot is a process, and its memory goes with it. */
bool mapper_is_scratch(void)
{
    return false;
}

void *mapper_map(size_t bytes)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start != MAP_FAILED ? start : NULL;
}

void mapper_unmap(void *start, size_t bytes)
{
    munmap(start, bytes);
}

void *mapper_grow(void *start, size_t bytes, size_t new_bytes)
{
    void *moved = mremap(start, bytes, new_bytes, MREMAP_MAYMOVE);
    return moved != MAP_FAILED ? moved : NULL;
}

bool mapper_discard(void *start, size_t bytes)
{
    return madvise(start, bytes, MADV_DONTNEED) == 0;
}

void mapper_guard_stack(char *stack, size_t bytes)
{
    mprotect(stack - system_page_size(), system_page_size(), PROT_NONE);
    madvise(stack, bytes, MADV_NOHUGEPAGE);
}
