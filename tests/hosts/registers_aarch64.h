/* For watchful.c. SVE's registers are held while it spins; a system call may clear them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

struct registers {
    uint64_t general[26];
    uint8_t vectors[32 * 256];
    uint8_t predicates[16 * 32];
};

#define LOW_NUMBERS "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define EACH_PREDICATE(line) ".irp n," LOW_NUMBERS "\n" line "\n.endr\n"
#define EACH_VECTOR(line)                                                                          \
    ".irp n," LOW_NUMBERS ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" line "\n.endr\n"
#define EACH_GENERAL(line)                                                                         \
    ".set at,0\n.irp "                                                                             \
    "n,4,5,6,7,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n" line            \
    "\n.set at,at+8\n.endr\n"
#define EACH_KEPT(line)                                                                            \
    ".set at,16\n.irp "                                                                            \
    "r,x19,x20,x21,x22,x23,x24,x25,x26,x27,x28,x29,x30,d8,d9,d10,d11,d12,d13,d14,d15\n" line       \
    "\n.set at,at+8\n.endr\n"
/* clang-format off */
#define MOVE_ALL(move) \
    EACH_GENERAL(move " x\\n,[x0,at]") "add x0,x0,208\ncbnz x3,8f\n" \
    EACH_VECTOR(move " q\\n,[x0,16*\\n]") "b 9f\n8:" \
    EACH_VECTOR(move " z\\n,[x0,\\n,mul vl]") "add x0,x0,8192\n" \
    EACH_PREDICATE(move " p\\n,[x0,\\n,mul vl]") "9:"

uint64_t hold_with_flags(struct registers *values, long spins, char *byte, long is_scalable);
__asm__(".arch_extension sve\n.text\nhold_with_flags: sub sp,sp,176\nstr x0,[sp]\n"
        EACH_KEPT("str \\r,[sp,at]")
        MOVE_ALL("ldr")
        "mov x0,0xa0000000\nmsr nzcv,x0\ncbz x1,2f\n"
        "1: sub x1,x1,1\ncbnz x1,1b\nb 3f\n"
        "2: mov x1,x2\nmov x2,1\nmov x0,0\nmov x8,63\nsvc 0\n"
        "sub x2,x0,1\ncbz x2,3f\nstrb w0,[x1]\n"
        "3: ldr x0,[sp]\n"
        MOVE_ALL("str")
        EACH_KEPT("ldr \\r,[sp,at]")
        "add sp,sp,176\nmrs x0,nzcv\nret\n");
/* clang-format on */

static inline bool hold_registers(struct registers *values, long spins, char *byte)
{
    bool is_scalable = spins > 0 && (getauxval(AT_HWCAP) & HWCAP_SVE) != 0;
    return hold_with_flags(values, spins, byte, is_scalable) == 0xa0000000;
}

/* SVE_BYTES asks for vectors of exactly that length. */
static inline bool prepare_registers(void)
{
    const char *bytes = getenv("SVE_BYTES");
    return bytes == NULL || prctl(PR_SVE_SET_VL, atoi(bytes), 0, 0, 0) == atoi(bytes);
}
