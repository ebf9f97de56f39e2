#include "agent/allocators/choice.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/allocators/copies.h"
#include "agent/allocators/errand.h"
#include "agent/allocators/exporter.h"
#include "common/text.h"

/* The C library's own. */
extern const struct allocator allocator_libc;

static char malloc_module[64] = "an unknown allocator";
static const void *malloc_base;

static const struct allocator allocator_unknown = {.name = malloc_module};

static const struct allocator *_Atomic active = &allocator_unknown;
static const struct allocator *others[MAX_COPIES + 1];
static size_t other_count;
static atomic_bool has_copies;

bool allocator_exports_with_malloc(const char *function)
{
    Dl_info module;
    return exporter_find(function, &module) && module.dli_fbase == malloc_base;
}

static void choose(void)
{
    other_count = 0;
    for (size_t i = 0; copies_get(i) != NULL; i++) {
        const struct copy *copy = copies_get(i);
        bool serves =
            copy->serves_malloc || (copy->state == COPY_CALLABLE && copy->is_serving_unexported);
        if (serves && (active == &allocator_unknown || active == &allocator_libc)) {
            active = &copy->allocator;
        }
        /* A walker tells whether one that cannot be asked is what serves malloc(). */
        bool is_undecided = copy->state == COPY_MUTE && copy->is_with_malloc;
        if (active != &copy->allocator && copy->state != COPY_GONE && !is_undecided) {
            others[other_count++] = &copy->allocator;
        }
        has_copies = true;
    }
}

void allocator_prepare(void)
{
    Dl_info module;
    if (exporter_find("malloc", &module)) {
        malloc_base = module.dli_fbase;
        snprintf(malloc_module, sizeof malloc_module, "%s", text_base_name(module.dli_fname));
    }
    copies_prepare((uintptr_t)malloc_base);
    choose();
    /* An allocator registers its fork handlers in its first call, and ours must come after them. */
    if (active != &allocator_unknown) {
        void *volatile first = malloc(1);
        free(first);
    }
    if (allocator_libc.prepare != NULL) {
        allocator_libc.prepare();
    }
    if (active == &allocator_unknown && allocator_libc.is_active(&allocator_libc)) {
        active = &allocator_libc;
    }
}

void allocator_start(void)
{
    if (has_copies || active != &allocator_libc) {
        errand_start();
    }
}

bool allocator_await_malloc(uint64_t timeout_ms)
{
    const struct allocator *serving = active;
    return serving->await_locks == NULL || serving->await_locks(timeout_ms);
}

void allocator_dismiss(void)
{
    errand_dismiss();
}

const char *allocator_note_left_out(void)
{
    return NULL;
}

void allocator_refresh(bool is_polling)
{
    copies_refresh(is_polling);
    choose();
    if (active != &allocator_libc && allocator_libc.is_loaded != NULL &&
        allocator_libc.is_loaded(&allocator_libc)) {
        others[other_count++] = &allocator_libc;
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
