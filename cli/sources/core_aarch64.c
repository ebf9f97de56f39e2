#include <string.h>

#include "cli/sources/core_linux.h"

const unsigned core_machine = EM_AARCH64;

void core_take_registers(struct host_thread *thread, unsigned type, const void *data, size_t size)
{
    if (type == NT_FPREGSET) {
        thread->vector_bytes = align_down(min_u64(size, sizeof thread->vectors), sizeof(uint64_t));
        memcpy(thread->vectors, data, thread->vector_bytes);
    } else if (type == NT_ARM_TLS && size >= sizeof thread->registers.thread_pointer) {
        memcpy(&thread->registers.thread_pointer, data, sizeof thread->registers.thread_pointer);
    }
}
