#include "agent/runtime/nt_win32.h"

#include <stdatomic.h>
#include <string.h>

enum {
    PEB_LOCK_OFFSET = 0x38,
    PEB_LOADER_LOCK_OFFSET = 0x110,
    THREAD_START_ADDRESS = 9, /* ThreadQuerySetWin32StartAddress */
    MAX_MODULES = 1 << 14
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern IMAGE_DOS_HEADER __ImageBase;

const IMAGE_NT_HEADERS *nt_headers(uint64_t base)
{
    return peek_pointer(base + (uint64_t)((const IMAGE_DOS_HEADER *)peek_pointer(base))->e_lfanew);
}

struct range nt_module_range(const void *base)
{
    uint64_t start = (uintptr_t)base;
    return (struct range){start, start + nt_headers(start)->OptionalHeader.SizeOfImage};
}

struct range nt_agent_range(void)
{
    return nt_module_range(&__ImageBase);
}

struct range nt_ntdll_range(void)
{
    static const void *_Atomic base;
    if (base == NULL) {
        MEMORY_BASIC_INFORMATION region = {0};
        VirtualQuery(peek_pointer((uintptr_t)RtlAcquirePebLock), &region, sizeof region);
        base = region.AllocationBase;
    }
    return nt_module_range(base);
}

struct range nt_directory(uint64_t base, unsigned entry)
{
    /* A .NET assembly has the headers of a 32-bit image in any process. */
    const IMAGE_OPTIONAL_HEADER *header = &nt_headers(base)->OptionalHeader;
    if (header->Magic != IMAGE_NT_OPTIONAL_HDR64_MAGIC || entry >= header->NumberOfRvaAndSizes) {
        return (struct range){0};
    }
    uint64_t start = header->DataDirectory[entry].VirtualAddress;
    uint64_t end = start + header->DataDirectory[entry].Size;
    return start != 0 && end <= header->SizeOfImage ? (struct range){base + start, base + end}
                                                    : (struct range){0};
}

DWORD *nt_find_export(uint64_t base, const char *name)
{
    const IMAGE_EXPORT_DIRECTORY *exports =
        peek_pointer(nt_directory(base, IMAGE_DIRECTORY_ENTRY_EXPORT).start);
    for (size_t i = 0; exports != NULL && i < exports->NumberOfNames; i++) {
        const DWORD *names = peek_pointer(base + exports->AddressOfNames);
        const WORD *ordinals = peek_pointer(base + exports->AddressOfNameOrdinals);
        if (strcmp(peek_pointer(base + names[i]), name) == 0) {
            return (DWORD *)peek_pointer(base + exports->AddressOfFunctions) + ordinals[i];
        }
    }
    return NULL;
}

void nt_build_id(uint64_t base, char *out)
{
    const IMAGE_NT_HEADERS *headers = nt_headers(base);
    snprintf(out, 17, "%08lx%08lx", headers->FileHeader.TimeDateStamp,
             headers->OptionalHeader.SizeOfImage);
}

static const PEB *own_peb(void)
{
    return nt_own_teb()->ProcessEnvironmentBlock;
}

void nt_each_module(void (*visit)(void *context, uint64_t base, const UNICODE_STRING *path),
                    void *context)
{
    const LIST_ENTRY *head = &own_peb()->Ldr->InMemoryOrderModuleList;
    const LIST_ENTRY *link = head->Flink;
    for (size_t i = 0; link != head && i < MAX_MODULES; i++, link = link->Flink) {
        const LDR_DATA_TABLE_ENTRY *module =
            CONTAINING_RECORD(link, LDR_DATA_TABLE_ENTRY, InMemoryOrderLinks);
        /* A thread may have been stopped in the middle of an unload. */
        MEMORY_BASIC_INFORMATION region;
        if (VirtualQuery(module->DllBase, &region, sizeof region) != 0 &&
            region.Type == MEM_IMAGE && region.AllocationBase == module->DllBase) {
            visit(context, (uintptr_t)module->DllBase, &module->FullDllName);
        }
    }
}

void nt_narrow(const UNICODE_STRING *text, char *out, size_t capacity)
{
    out[WideCharToMultiByte(CP_UTF8, 0, text->Buffer, text->Length / 2, out, (int)capacity - 1,
                            NULL, NULL)] = '\0';
}

HANDLE nt_next_thread(HANDLE previous)
{
    ACCESS_MASK access =
        THREAD_QUERY_INFORMATION | THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | SYNCHRONIZE;
    for (HANDLE from = previous;;) {
        HANDLE next = NULL;
        bool has_next = NtGetNextThread(GetCurrentProcess(), from, access, 0, 0, &next) == 0;
        if (from != previous) {
            CloseHandle(from);
        }
        if (!has_next || WaitForSingleObject(next, 0) == WAIT_TIMEOUT) {
            return has_next ? next : NULL;
        }
        from = next;
    }
}

uint64_t nt_thread_start(HANDLE thread)
{
    uint64_t start = 0;
    NtQueryInformationThread(thread, (THREADINFOCLASS)THREAD_START_ADDRESS, &start, sizeof start,
                             NULL);
    return start;
}

uint64_t nt_thread_origin(void)
{
    uint64_t ntdll = nt_ntdll_range().start;
    const DWORD *offset = nt_find_export(ntdll, "RtlUserThreadStart");
    return offset != NULL ? ntdll + *offset : 0;
}

bool nt_holds_loader_lock(void)
{
    return RtlIsCriticalSectionLockedByThread(
               peek_pointer(peek_word((uintptr_t)own_peb() + PEB_LOADER_LOCK_OFFSET))) != 0;
}

bool nt_try_peb_lock(void)
{
    return TryEnterCriticalSection(peek_pointer(peek_word((uintptr_t)own_peb() + PEB_LOCK_OFFSET)));
}
