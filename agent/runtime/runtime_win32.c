/* What the DLL has in place of those parts of mingw's runtime that use the host's heap. The linker
 * sends the calls here; see mk/targets/windows.rules.mk.
 */
#include "agent/runtime/runtime_win32.h"

#include <stdatomic.h>

#include "agent/runtime/nt_win32.h"
#include "common/array.h"
#include "common/heap/tls.h"

enum {
    TEB_TLS_ARRAY = 0x58,
    TEB_LAST_ERROR = 0x68,
    LOCAL_BYTES = 256
};

/* How gcc describes a _Thread_local variable. Ours all start zeroed. */
struct local_variable {
    size_t size;
    size_t alignment;
    _Atomic size_t offset; /* in a thread's block; 0 until it is first used */
    const void *initial;
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern const IMAGE_TLS_DIRECTORY _tls_used;
extern ULONG _tls_index;

/* The loader gives each thread a copy of this section. */
__attribute__((section(".tls$HPCMD"), aligned(16), used)) static char locals[LOCAL_BYTES];
static _Atomic size_t locals_used;

static size_t section_offset(void)
{
    return (uintptr_t)locals - _tls_used.StartAddressOfRawData;
}

__attribute__((noinline)) static size_t place(struct local_variable *variable)
{
    size_t size = align_up(variable->size, 16);
    size_t start = atomic_fetch_add(&locals_used, size);
    size_t offset = section_offset() + start;
    size_t earlier = 0;
    if (atomic_compare_exchange_strong(&variable->offset, &earlier, offset)) {
        return offset;
    }
    /* The room is given back only if no other variable has been placed after it. */
    atomic_compare_exchange_strong(&locals_used, &(size_t){start + size}, start);
    return earlier;
}

/* libgcc's version allocates at a thread's first use, which is inside a hook. */
void *__emutls_get_address(struct local_variable *variable)
{
    size_t offset = atomic_load_explicit(&variable->offset, memory_order_relaxed);
    char *const *blocks = peek_pointer(peek_word(tls_table_slot((uintptr_t)nt_own_teb())));
    offset = offset != 0 ? offset : place(variable);
    /* The loader's own threads have no TLS blocks, nor has an exiting thread. They share this. */
    static _Alignas(16) char spare[LOCAL_BYTES];
    return blocks != NULL ? blocks[_tls_index] + offset : spare + (offset - section_offset());
}

void *__wrap_malloc(size_t size)
{
    return memory_alloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    size_t bytes = 0;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : memory_alloc(bytes);
}

void *__wrap_realloc(void *block, size_t size)
{
    return memory_resize(block, size);
}

void __wrap_free(void *block)
{
    memory_free(block);
}

/* The record for debuggers would be a block in the host's heap that only we point to. */
static void WINAPI initialize_section(CRITICAL_SECTION *section)
{
    InitializeCriticalSectionEx(section, 0, CRITICAL_SECTION_NO_DEBUG_INFO);
}

void(WINAPI *const __wrap___imp_InitializeCriticalSection)(CRITICAL_SECTION *) = initialize_section;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int *runtime_last_error(void)
{
    return (int *)((char *)nt_own_teb() + TEB_LAST_ERROR);
}

uint64_t tls_table_slot(uint64_t pointer)
{
    return pointer + TEB_TLS_ARRAY;
}
