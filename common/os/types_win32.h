/* The system's types that shared headers hold by value. The Makefile names it SYSTEM_TYPES. */
#pragma once

#include <stdint.h>

struct cpu_registers {
    uint64_t general[16]; /* in the order of CONTEXT, from Rax to R15 */
    uint64_t pc;
};

enum {
    CPU_STACK_POINTER = 4
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef struct _IMAGE_SECTION_HEADER module_header;

/* Only the files for Linux have a use for these. */
struct blocked_call {
    char unused;
};
struct dl_phdr_info;
