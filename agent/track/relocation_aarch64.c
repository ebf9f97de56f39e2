#include "agent/track/relocation.h"

#include <elf.h>

bool relocation_is_address(uint32_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}
