#include "agent/runtime/mapper.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/runtime/memory.h"
#include "agent/runtime/nt_win32.h"
#include "common/os/system.h"

/* Not a critical section, which takes memory from the host's heap. */
static SRWLOCK lock;
static _Atomic DWORD holder;
static unsigned depth;
static _Atomic DWORD scratch_user;

void memory_lock(void)
{
    if (holder != GetCurrentThreadId()) {
        AcquireSRWLockExclusive(&lock);
        holder = GetCurrentThreadId();
    }
    depth++;
}

void memory_unlock(void)
{
    if (--depth == 0) {
        holder = 0;
        ReleaseSRWLockExclusive(&lock);
    }
}

/* Nothing forks. */
bool mapper_reset_lock(void)
{
    return true;
}

void memory_use_scratch(bool is_on)
{
    scratch_user = is_on ? GetCurrentThreadId() : 0;
}

bool mapper_is_scratch(void)
{
    return scratch_user == GetCurrentThreadId();
}

/* Not VirtualAlloc(), which passes the profiler's hooks. */
void *mapper_map(size_t bytes)
{
    void *start = NULL;
    return NtAllocateVirtualMemory(GetCurrentProcess(), &start, 0, &bytes, MEM_RESERVE | MEM_COMMIT,
                                   PAGE_READWRITE) == 0
               ? start
               : NULL;
}

void mapper_unmap(void *start, size_t bytes)
{
    (void)bytes;
    NtFreeVirtualMemory(GetCurrentProcess(), &start, &(SIZE_T){0}, MEM_RELEASE);
}

void *mapper_grow(void *start, size_t bytes, size_t new_bytes)
{
    void *moved = mapper_map(new_bytes);
    if (moved != NULL) {
        memcpy(moved, start, bytes);
        mapper_unmap(start, bytes);
    }
    return moved;
}

/* MEM_RESET does not promise zeros, and a reader would fault between a decommit and a commit. */
bool mapper_discard(void *start, size_t bytes)
{
    (void)start;
    (void)bytes;
    return false;
}

void mapper_guard_stack(char *stack, size_t bytes)
{
    (void)bytes;
    VirtualProtect(stack - system_page_size(), system_page_size(), PAGE_NOACCESS, &(DWORD){0});
}
