/* What the files for aarch64 share. */
#pragma once

#include <stdint.h>

enum {
    CALL_NUMBER_REGISTER = 8,
    FRAME_REGISTER = 29,
    LINK_REGISTER = 30,
    INSTRUCTION_BYTES = 4
};

#define INSTRUCTION_SVC UINT32_C(0xd4000001)
/* mov x8, #SYS_rt_sigreturn; svc #0 */
#define SIGNAL_RETURN_CODE UINT64_C(0xd4000001d2801168)

/* Removes the signature that pointer authentication gives a return address. */
static inline uint64_t cpu_strip_signature(uint64_t address)
{
    register uint64_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which older processors pass over */
    return link;
}
