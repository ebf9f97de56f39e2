/* Gives a catalog's types, frames and globals their printable names. */
#pragma once

#include "common/buffer.h"
#include "common/heap/catalog.h"

/* `symbol` and `type` append to `name`, or return false if they know none. Zeroed, it knows none.
 */
struct namer {
    bool (*add_module)(void *context, const struct heap_module *module, struct error *err);
    bool (*symbol)(void *context, uint64_t address, struct buffer *name, uint64_t *start,
                   uint64_t *size);
    bool (*type)(void *context, const char *mangled, struct buffer *name);
    void *context;
};

/* Splits each module's global root into one root a symbol. Where `namer` knows no name, an
 * address becomes "module+0xOFFSET" and a type stays mangled. */
bool names_resolve(struct heap_catalog *catalog, const struct namer *namer, struct error *err);

/* True for a program's own name for malloc, such as xmalloc or PyMem_RawMalloc. */
bool names_is_allocator(const char *function);
/* True for those, and any other function that only passes an allocation on, such as operator new or
 * std::vector's. */
bool names_is_wrapper(const char *function);
