/* The system's unwinder follows the tables that every function on x64 must have, so there are no
 * frame pointers to choose instead.
 *
 * The hooks stand below the C runtime. A stack is cut so that it begins, as on Linux, with the
 * function that called malloc() or its like.
 */
#include "agent/track/unwinder.h"

#include <string.h>

#include "agent/host/nt_win32.h"
#include "agent/track/code_table_win32.h"

enum {
    OWN_FRAMES = 6,       /* at most, from here to the hook */
    ALLOCATOR_FRAMES = 6, /* at most, from the hook to malloc() */
    MAX_ENTRANCES = 256
};

static const wchar_t *const runtimes[] = {L"kernelbase.dll", L"kernel32.dll",  L"msvcrt.dll",
                                          L"ucrtbase.dll",   L"ucrtbased.dll", L"msvcr90.dll",
                                          L"msvcr100.dll",   L"msvcr110.dll",  L"msvcr120.dll"};

/* clang-format off */
static const char *const entrance_names[] = {
    "malloc", "calloc", "realloc", "_recalloc", "_strdup", "_wcsdup", "_malloc_base", "_calloc_base",
    "_realloc_base", "_recalloc_base", "_aligned_malloc", "_aligned_realloc", "_aligned_recalloc",
    "_aligned_offset_malloc", "_aligned_offset_realloc", "??2@YAPEAX_K@Z", "??_U@YAPEAX_K@Z",
    "LocalAlloc", "LocalReAlloc", "GlobalAlloc", "GlobalReAlloc", "VirtualAlloc", "VirtualAllocEx",
    "VirtualAllocExNuma"};
/* clang-format on */

/* The code of the functions above, by address. */
static struct {
    struct range items[MAX_ENTRANCES];
    size_t count;
} entrances;

static void add_entrance(uint64_t address)
{
    DWORD64 base = 0;
    const RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(address, &base, NULL);
    if (function != NULL && entrances.count < MAX_ENTRANCES) {
        entrances.items[entrances.count++] =
            (struct range){base + function->BeginAddress, base + function->EndAddress};
    }
}

/* The exports are read by hand: GetProcAddress() could load the target of a forwarder. */
static void add_entrances_of(uint64_t base)
{
    struct range exports = nt_directory(base, IMAGE_DIRECTORY_ENTRY_EXPORT);
    for (size_t i = 0; i < COUNT_OF(entrance_names); i++) {
        const DWORD *offset = nt_find_export(base, entrance_names[i]);
        if (offset != NULL && !range_holds(exports, base + *offset)) {
            add_entrance(base + *offset);
        }
    }
}

bool unwinder_open(bool by_frame_pointers)
{
    (void)by_frame_pointers;
    entrances.count = 0;
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        HMODULE module = NULL;
        if (GetModuleHandleExW(0, runtimes[i], &module)) {
            add_entrances_of((uintptr_t)module);
            FreeLibrary(module);
        }
    }
    ARRAY_SORT(&entrances, array_compare_keys);
    return code_table_open();
}

void unwinder_close(void)
{
    code_table_close();
}

static size_t count_skipped(void *const *frames, size_t count)
{
    struct range agent = nt_agent_range();
    size_t own = 0;
    while (own < count && range_holds(agent, (uintptr_t)frames[own])) {
        own++;
    }
    size_t skipped = own;
    for (size_t i = own; i < count && i < own + ALLOCATOR_FRAMES; i++) {
        uint64_t pc = (uintptr_t)frames[i] - 1;
        size_t rank = ARRAY_RANK(&entrances, pc);
        skipped = rank > 0 && pc < entrances.items[rank - 1].end ? i + 1 : skipped;
    }
    return skipped;
}

void unwinder_capture(const void *frame, struct range *readable, struct call_stack *stack)
{
    (void)frame;
    (void)readable;
    void *frames[OWN_FRAMES + ALLOCATOR_FRAMES + STACK_MAX_DEPTH + 1];
    size_t count = RtlCaptureStackBackTrace(0, COUNT_OF(frames), frames, NULL);
    while (count > 0 && frames[count - 1] == NULL) {
        count--;
    }
    size_t first = count_skipped(frames, count);
    size_t hint = 0;
    stack->depth = (uint32_t)min_u64(count - first, STACK_MAX_DEPTH);
    stack->hash = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        stack->frames[i] = code_table_name((uintptr_t)frames[first + i] - 1, &hint);
        stack->hash = (stack->hash ^ stack->hash >> 32 ^ stack->frames[i]) * 0x9e3779b97f4a7c15;
    }
    /* Every thread and every fiber starts in ntdll. */
    stack->complete = stack->depth > 0 && first + stack->depth == count &&
                      range_holds(nt_ntdll_range(), (uintptr_t)frames[count - 1]);
}

/* The system keeps no rule of a module that has gone. */
void unwinder_forget_rules(void)
{
}
