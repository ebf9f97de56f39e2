/* What mk/deps-aarch64.mk has the private libunwind call. */
#include "common/heap/peek.h"
#include "common/os/cpu_aarch64.h"

/* libunwind would read it unchecked, and keep its signature. 0 ends a stack. */
uint64_t libunwind_read_return(uint64_t address)
{
    return peek_is_readable(address) ? cpu_strip_signature(peek_word(address)) : 0;
}
