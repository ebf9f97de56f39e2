/* Which of the allocators that we know the process has. */
#include "agent/allocators/choice.h"

#include <stdio.h>

#include "agent/allocators/exporter.h"
#include "common/text.h"

/* The C library's own. */
extern const struct allocator allocator_libc;

static char malloc_module[64] = "an unknown allocator";
static const void *malloc_base;

static const struct allocator allocator_unknown = {.name = malloc_module};

enum {
    KNOWN_ALLOCATORS = JEMALLOC_PREFIXES + 3
};

static const struct allocator *active = &allocator_unknown;
static const struct allocator *others[KNOWN_ALLOCATORS];
static size_t other_count;

bool allocator_exports_with_malloc(const char *function)
{
    Dl_info module;
    return exporter_find(function, &module) && module.dli_fbase == malloc_base;
}

void allocator_prepare(void)
{
    const struct allocator *const known[KNOWN_ALLOCATORS] = {
        allocator_jemalloc(0), allocator_jemalloc(1), allocator_jemalloc(2),
        &allocator_tcmalloc,   &allocator_mimalloc,   &allocator_libc};
    Dl_info module;
    if (exporter_find("malloc", &module)) {
        malloc_base = module.dli_fbase;
        snprintf(malloc_module, sizeof malloc_module, "%s", text_base_name(module.dli_fname));
    }
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        bool is_open = active == &allocator_unknown;
        if (is_open && known[i]->prepare != NULL) {
            known[i]->prepare();
        }
        if (is_open && known[i]->is_active(known[i])) {
            active = known[i];
        } else if (known[i]->is_loaded != NULL && known[i]->is_loaded(known[i])) {
            others[other_count++] = known[i];
        }
    }
}

const struct allocator *allocator_active(void)
{
    return active;
}

const struct allocator *allocator_other(size_t index)
{
    return index < other_count ? others[index] : NULL;
}
