/* Finds the C library among the host's modules. */
#include <errno.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <unistd.h>

#include "agent/allocators/glibc/live.h"
#include "common/heap/dynamic.h"

static struct range libc_code;

static int inspect_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    struct glibc_home *home = context;
    /* libc is the module whose thread-local data has errno in it. Old loaders leave dlpi_tls_data
     * empty until the thread has asked for that data by a call. */
    struct dynamic tables = dynamic_read(module);
    const ElfW(Sym) *symbol = peek_pointer(dynamic_find(&tables, "errno"));
    if (symbol == NULL || ELF64_ST_TYPE(symbol->st_info) != STT_TLS) {
        return 0;
    }
    uint64_t tls = (uintptr_t)&errno - symbol->st_value - (uint64_t)pthread_self();
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uint64_t start = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) != 0) {
            home->data = (struct range){start, start + segment->p_filesz};
        } else if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) != 0) {
            libc_code = (struct range){start, start + segment->p_filesz};
        } else if (segment->p_type == PT_TLS) {
            home->tls = (struct range){tls, tls + segment->p_memsz};
        }
    }
    return 1;
}

static bool is_program_break(uint64_t address)
{
    return address == (uintptr_t)sbrk(0);
}

void glibc_locate_libc(void)
{
    struct glibc_home home = {.version = gnu_get_libc_version(),
                              .is_program_break = is_program_break,
                              .lock = arena_lock,
                              .unlock = arena_unlock};
    dl_iterate_phdr(inspect_module, &home);
    glibc_describe(home);
}

bool glibc_holds_code(uint64_t address)
{
    return range_holds(libc_code, address);
}
