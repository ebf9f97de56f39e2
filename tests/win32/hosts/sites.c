/* Allocates in each of Windows's ways, one known size a function, with no frame pointers. */
/* build: -fomit-frame-pointer */
#include <windows.h>

#include <malloc.h>

#include "tests/hosts/host.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define SITE(name, expression)                                                                     \
    __attribute__((noipa)) static void *name(void)                                                 \
    {                                                                                              \
        return host_keep(expression);                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static HANDLE heap;
static void *small_block;

SITE(by_malloc, malloc(1001))
SITE(by_calloc, calloc(2, 1001))
SITE(by_realloc, realloc(small_block, 300003))
SITE(by_heap_alloc, HeapAlloc(GetProcessHeap(), 0, 4004))
SITE(by_local_alloc, LocalAlloc(0, 5005))
SITE(by_virtual_alloc, VirtualAlloc(NULL, 1 << 20, MEM_COMMIT, PAGE_READWRITE))
SITE(freed, malloc(6006))
SITE(freed_pages, VirtualAlloc(NULL, 1 << 21, MEM_COMMIT, PAGE_READWRITE))
SITE(destroyed, HeapAlloc(heap, 0, 7007))

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noipa)) static void *descend(int depth)
{
    char room[200];
    host_keep(room);
    return host_keep(depth > 1 ? descend(depth - 1) : malloc(8008));
}

static DWORD WINAPI allocate_on_thread(void *unused)
{
    return descend(60) == unused;
}

static const char *allocate(void)
{
    heap = HeapCreate(0, 0, 0);
    small_block = malloc(8);
    SetLastError(4242);
    by_malloc();
    by_calloc();
    by_realloc();
    by_heap_alloc();
    by_local_alloc();
    by_virtual_alloc();
    free(freed());
    VirtualFree(freed_pages(), 0, MEM_RELEASE);
    destroyed();
    HeapDestroy(heap);
    bool is_kept = GetLastError() == 4242;
    WaitForSingleObject(CreateThread(NULL, 0, allocate_on_thread, NULL, 0, NULL), INFINITE);
    return LoadLibraryW(L"late_dll.dll") != NULL && is_kept ? "done" : "failed";
}

int main(void)
{
    host_say("ready");
    for (const char *line = host_listen(); line != NULL; line = host_listen()) {
        void *volatile imported = (void *)HeapAlloc;
        if (strcmp(line, "allocate") == 0) {
            host_say("%s", allocate());
        } else {
            host_say("%p %p", imported,
                     (void *)GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "HeapAlloc"));
        }
    }
    return 0;
}
