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
SITE(below_generated_code, malloc(9009))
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

static volatile LONG lookups;

static RUNTIME_FUNCTION *look_up(DWORD64 pc, void *context)
{
    (void)pc;
    lookups++;
    return context;
}

/* As a runtime does whose generated code gets its unwind tables on demand. */
static bool allocate_from_generated_code(void)
{
    /* sub rsp, 40; call rcx; add rsp, 40; ret */
    static const unsigned char call[] = {0x48, 0x83, 0xec, 40, 0xff, 0xd1,
                                         0x48, 0x83, 0xc4, 40, 0xc3};
    void *code = VirtualAlloc(NULL, sizeof call, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    memcpy(code, call, sizeof call);
    DWORD64 start = (DWORD64)code;
    RtlInstallFunctionTableCallback(start | 3, start, sizeof call, look_up, NULL, NULL);
    ((void (*)(void *(*)(void)))code)(below_generated_code);
    bool was_left_alone = lookups == 0;
    RtlLookupFunctionEntry(start + 4, &(DWORD64){0}, NULL);
    return was_left_alone && lookups == 1;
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
        } else if (strcmp(line, "generate") == 0) {
            host_say("%s", allocate_from_generated_code() ? "done" : "the runtime was called");
        } else {
            host_say("%p %p", imported,
                     (void *)GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "HeapAlloc"));
        }
    }
    return 0;
}
