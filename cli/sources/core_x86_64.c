#include <string.h>

#include "cli/sources/core_linux.h"

const unsigned core_machine = EM_X86_64;

void core_take_registers(struct host_thread *thread, unsigned type, const void *data, size_t size)
{
    /* The extended state begins with what NT_FPREGSET has. */
    if (type == NT_X86_XSTATE || (type == NT_FPREGSET && thread->vector_bytes == 0)) {
        thread->vector_bytes = align_down(min_u64(size, sizeof thread->vectors), sizeof(uint64_t));
        memcpy(thread->vectors, data, thread->vector_bytes);
    }
}
