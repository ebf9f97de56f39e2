#include "agent/allocators/allocator.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"

/* Each of these is exported by one allocator only. */
extern int mallctl(const char *, void *, size_t *, void *, size_t) __attribute__((weak));
extern void *tc_malloc(size_t) __attribute__((weak));
extern void *mi_malloc(size_t) __attribute__((weak));

static char malloc_module[64] = "an unknown allocator";
static const void *malloc_base;

static bool shares_module_with_malloc(uintptr_t function)
{
    Dl_info info;
    return function != 0 && dladdr(peek_pointer(function), &info) != 0 &&
           (malloc_base == NULL || info.dli_fbase == malloc_base);
}

static bool jemalloc_is_active(void)
{
    return shares_module_with_malloc((uintptr_t)mallctl);
}

static bool tcmalloc_is_active(void)
{
    return shares_module_with_malloc((uintptr_t)tc_malloc);
}

static bool mimalloc_is_active(void)
{
    return shares_module_with_malloc((uintptr_t)mi_malloc);
}

static const struct allocator allocator_jemalloc = {.name = "jemalloc",
                                                    .is_active = jemalloc_is_active};
static const struct allocator allocator_tcmalloc = {.name = "tcmalloc",
                                                    .is_active = tcmalloc_is_active};
static const struct allocator allocator_mimalloc = {.name = "mimalloc",
                                                    .is_active = mimalloc_is_active};
static const struct allocator allocator_unknown = {.name = malloc_module};

static const struct allocator *const known[] = {&allocator_jemalloc, &allocator_tcmalloc,
                                                &allocator_mimalloc, &allocator_glibc};
static const struct allocator *active = &allocator_unknown;

/* A program that is not position-independent may give malloc() the address of its own stub, and
 * then we cannot tell who defines it. */
static void locate_malloc(void)
{
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    if (dladdr1(peek_pointer((uintptr_t)malloc), &info, (void **)&symbol, RTLD_DL_SYMENT) != 0 &&
        symbol != NULL && symbol->st_shndx != SHN_UNDEF) {
        malloc_base = info.dli_fbase;
        snprintf(malloc_module, sizeof malloc_module, "%s", text_base_name(info.dli_fname));
    }
}

void allocator_prepare(void)
{
    locate_malloc();
    for (size_t i = 0; i < COUNT_OF(known) && active == &allocator_unknown; i++) {
        if (known[i]->prepare != NULL) {
            known[i]->prepare();
        }
        if (known[i]->is_active()) {
            active = known[i];
        }
    }
}

const struct allocator *allocator_active(void)
{
    return active;
}

bool allocator_unsupported(const struct allocator *allocator, const char *what, struct error *err)
{
    error_set(err, ERROR_UNSUPPORTED, "malloc is served by %s, and hpcmd cannot %s that allocator",
              allocator->name, what);
    return error_hint(err, "native_stats shows the kernel's figures for any allocator");
}

bool allocator_read_stats(struct heap_stats *stats, struct error *err)
{
    *stats = (struct heap_stats){.system_bytes = FIGURE_UNKNOWN,
                                 .in_use_bytes = FIGURE_UNKNOWN,
                                 .free_bytes = FIGURE_UNKNOWN,
                                 .mapped_blocks = FIGURE_UNKNOWN,
                                 .mapped_bytes = FIGURE_UNKNOWN};
    return active->read_stats != NULL
               ? active->read_stats(stats, err)
               : allocator_unsupported(active, "read the statistics of", err);
}
