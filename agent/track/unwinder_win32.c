/* The system's unwinder follows the tables that every function on x64 must have, so there are no
 * frame pointers to choose instead.
 *
 * The hooks stand below the C runtime. A stack is cut so that it begins, as on Linux, with the
 * function that called malloc() or its like.
 */
#include "agent/track/unwinder.h"

#include "agent/runtime/nt_win32.h"
#include "agent/track/code_table_win32.h"

enum {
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
static uint64_t thread_origin;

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
    thread_origin = nt_thread_origin();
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

static bool is_entrance(uint64_t pc)
{
    size_t rank = ARRAY_RANK(&entrances, pc);
    return rank > 0 && pc < entrances.items[rank - 1].end;
}

/* To the caller's frame. False if there is none, or none that can be trusted. */
static bool step(CONTEXT *context, size_t *hint, bool *is_complete)
{
    const NT_TIB *thread = (const NT_TIB *)nt_own_teb();
    uint64_t sp = context->Rsp;
    DWORD64 base = 0;
    /* For generated code the system would call its runtime, which may hold its locks in malloc().
     */
    RUNTIME_FUNCTION *function = code_table_holds(context->Rip, hint)
                                     ? RtlLookupFunctionEntry(context->Rip, &base, NULL)
                                     : NULL;
    *is_complete = function != NULL && base + function->BeginAddress == thread_origin;
    if (function == NULL || *is_complete ||
        !range_holds((struct range){(uintptr_t)thread->StackLimit, (uintptr_t)thread->StackBase},
                     sp)) {
        return false;
    }
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context->Rip, function, context, &(void *){NULL},
                     &(DWORD64){0}, NULL);
    *is_complete = context->Rip == 0;
    return !*is_complete && context->Rsp > sp;
}

/* Not RtlCaptureStackBackTrace(), which does not say whether it got to the end. */
void unwinder_capture(const void *frame, struct range *readable, struct call_stack *stack)
{
    (void)frame;
    (void)readable;
    struct range agent = nt_agent_range();
    CONTEXT context;
    RtlCaptureContext(&context);
    stack->depth = 0;
    size_t hint = 0;
    for (size_t seen = 0;
         step(&context, &hint, &stack->complete) && stack->depth < STACK_MAX_DEPTH;) {
        uint64_t pc = context.Rip - 1;
        if (seen > 0 || !range_holds(agent, pc)) {
            stack->frames[stack->depth++] = code_table_name(pc, &hint);
            stack->depth = seen++ < ALLOCATOR_FRAMES && is_entrance(pc) ? 0 : stack->depth;
        }
    }
    stack->hash = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        stack->hash = (stack->hash ^ stack->hash >> 32 ^ stack->frames[i]) * 0x9e3779b97f4a7c15;
    }
}

/* The system keeps no rule of a module that has gone. */
void unwinder_forget_rules(void)
{
}
