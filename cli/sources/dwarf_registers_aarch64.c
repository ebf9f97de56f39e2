#include "cli/sources/dwarf_registers.h"

#include <elf.h>
#include <string.h>

const unsigned dwarf_machine = EM_AARCH64;
const unsigned dwarf_sp_number = 31;
const uint64_t dwarf_address_mask = (UINT64_C(1) << 48) - 1;

unsigned dwarf_registers_of(const struct cpu_registers *registers,
                            uint64_t values[DWARF_MAX_REGISTERS])
{
    memcpy(values, registers->general.regs, sizeof registers->general.regs);
    values[dwarf_sp_number] = registers->general.sp;
    return dwarf_sp_number + 1;
}
