/* What the agent needs of ntdll and the loader, where kernel32's way would allocate or lock. */
#pragma once

#include <windows.h>
#include <winternl.h>

#include "common/heap/peek.h"

/* NOLINTBEGIN(readability-identifier-naming) */
NTSYSAPI NTSTATUS NTAPI NtGetNextThread(HANDLE process, HANDLE previous, ACCESS_MASK access,
                                        ULONG attributes, ULONG flags, HANDLE *next);
NTSYSAPI NTSTATUS NTAPI NtAllocateVirtualMemory(HANDLE process, void **address, ULONG_PTR zero_bits,
                                                SIZE_T *size, ULONG type, ULONG protection);
NTSYSAPI NTSTATUS NTAPI NtFreeVirtualMemory(HANDLE process, void **address, SIZE_T *size,
                                            ULONG type);
NTSYSAPI void *NTAPI RtlReAllocateHeap(HANDLE heap, ULONG flags, void *block, SIZE_T size);
NTSYSAPI void NTAPI RtlAcquirePebLock(void);
NTSYSAPI void NTAPI RtlReleasePebLock(void);
NTSYSAPI BOOLEAN NTAPI RtlDllShutdownInProgress(void);
NTSYSAPI ULONG NTAPI RtlIsCriticalSectionLockedByThread(CRITICAL_SECTION *section);
/* NOLINTEND(readability-identifier-naming) */

/* NtCurrentTeb(), which gcc 12 takes for a read through a null pointer. */
static inline TEB *nt_own_teb(void)
{
    TEB *teb = NULL;
    __asm__ volatile("movq %%gs:0x30, %0" : "=r"(teb));
    return teb;
}

/* A module's image. These take no lock. */
struct range nt_module_range(const void *base);
struct range nt_agent_range(void);
struct range nt_ntdll_range(void);
const IMAGE_NT_HEADERS *nt_headers(uint64_t base);
/* One of a module's IMAGE_DIRECTORY_ENTRY_*; empty if it has none. */
struct range nt_directory(uint64_t base, unsigned entry);
/* Where the module keeps the offset of an export, or NULL. */
DWORD *nt_find_export(uint64_t base, const char *name);
/* Its link time and size, as symbol servers name a build. `out` takes 17 bytes. */
void nt_build_id(uint64_t base, char *out);
/* Only while the host is held still: it takes no lock of the loader's. */
void nt_each_module(void (*visit)(void *context, uint64_t base, const UNICODE_STRING *path),
                    void *context);
/* As UTF-8. What does not fit gives "". */
void nt_narrow(const UNICODE_STRING *text, char *out, size_t capacity);

/* Starts from NULL and ends with it; the threads that have ended are left out. The caller closes
 * each handle, but not before it has asked for the next. */
HANDLE nt_next_thread(HANDLE previous);
uint64_t nt_thread_start(HANDLE thread);
/* The function of ntdll's in which every thread begins. What lies beyond it is no frame. */
uint64_t nt_thread_origin(void);

/* True in a DllMain() or a DLL's static constructor, where a new thread does not start to run. */
bool nt_holds_loader_lock(void);
/* As RtlAcquirePebLock(), but false if it would have to wait. */
bool nt_try_peb_lock(void);
