/* What mk/deps-aarch64.mk has the private libunwind call. */
#include "common/heap/peek.h"
#include "common/os/cpu_aarch64.h"

/* libunwind would read a return address unchecked, and keep its pointer-authentication bits. A
 * result of 0 ends the stack. */
uint64_t libunwind_read_return(uint64_t address)
{
    return peek_is_readable(address) ? cpu_strip_signature(peek_word(address)) : 0;
}
