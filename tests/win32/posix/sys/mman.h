/* Anonymous mappings. These are macros, so that a stack has no frame of ours. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* <windows.h> would take names that the hosts use. */
__declspec(dllimport) void *VirtualAlloc(void *address, size_t size, unsigned long kind,
                                         unsigned long protection);
__declspec(dllimport) int VirtualFree(void *address, size_t size, unsigned long kind);

#ifdef __cplusplus
}
#endif

/* PROT_READ | PROT_WRITE and the others come to PAGE_READWRITE, PAGE_READONLY or PAGE_NOACCESS. */
#define PROT_NONE 0
#define PROT_READ 1
#define PROT_WRITE 3
#define mmap(address, size, protection, flags, fd, offset)                                         \
    VirtualAlloc(address, size, 0x3000, (protection) + 1)
#define munmap(address, size) VirtualFree(address, 0, 0x8000)
