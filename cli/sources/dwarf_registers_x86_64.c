#include "cli/sources/dwarf_registers.h"

#include <elf.h>
#include <string.h>

#include "common/array.h"

const unsigned dwarf_machine = EM_X86_64;
const unsigned dwarf_sp_number = 7;
const uint64_t dwarf_address_mask = UINT64_MAX;

unsigned dwarf_registers_of(const struct cpu_registers *registers,
                            uint64_t values[DWARF_MAX_REGISTERS])
{
    const struct user_regs_struct *all = &registers->general;
    const uint64_t ordered[] = {all->rax, all->rdx, all->rcx, all->rbx, all->rsi, all->rdi,
                                all->rbp, all->rsp, all->r8,  all->r9,  all->r10, all->r11,
                                all->r12, all->r13, all->r14, all->r15, all->rip};
    memcpy(values, ordered, sizeof ordered);
    return COUNT_OF(ordered);
}
