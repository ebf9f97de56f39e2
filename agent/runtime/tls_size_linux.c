#include "agent/runtime/tls_size.h"

#include <link.h>

static size_t module_bytes;

static int add_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        if (module->dlpi_phdr[i].p_type == PT_TLS) {
            *(size_t *)context += module->dlpi_phdr[i].p_memsz + module->dlpi_phdr[i].p_align;
        }
    }
    return 0;
}

void tls_measure(void)
{
    dl_iterate_phdr(add_module, &module_bytes);
}

size_t tls_module_bytes(void)
{
    return module_bytes;
}
