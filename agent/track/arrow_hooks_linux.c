#include "agent/track/arrow_hooks.h"

#include <string.h>
#include <sys/auxv.h>

#include "agent/track/imports.h"
#include "agent/track/sampler.h"

/* As in arrow/memory_pool.h, after the two slots of the destructor. */
enum method {
    ALLOCATE,
    REALLOCATE,
    FREE,
    METHODS
};

enum {
    FIRST_SLOT = 2,
    SLOT_BYTES = sizeof(uint64_t)
};

/* An arrow::Status. It is returned through a hidden first argument. */
struct status {
    void *failure;
};

static union {
    struct status *(*allocate)(struct status *, void *, int64_t, int64_t, void **);
    struct status *(*reallocate)(struct status *, void *, int64_t, int64_t, int64_t, void **);
    void (*release)(void *, void *, int64_t, int64_t);
    uint64_t address;
} originals[METHODS];

static const struct copy *hooked;
static uint64_t slots;

/* All empty buffers share one address, which is not on the heap. */
__attribute__((always_inline)) static inline void note_block(const void *block, int64_t size)
{
    if (size > 0 && !sampler_passes((uint64_t)size)) {
        sampler_allocated(block, (uint64_t)size, __builtin_frame_address(0));
    }
}

static struct status *hook_allocate(struct status *status, void *pool, int64_t size,
                                    int64_t alignment, void **block)
{
    if (originals[ALLOCATE].allocate(status, pool, size, alignment, block)->failure == NULL) {
        note_block(*block, size);
    }
    return status;
}

static struct status *hook_reallocate(struct status *status, void *pool, int64_t old_size,
                                      int64_t size, int64_t alignment, void **block)
{
    struct sample before;
    sampler_freeing(*block, &before);
    if (originals[REALLOCATE].reallocate(status, pool, old_size, size, alignment, block)->failure ==
        NULL) {
        note_block(*block, size);
    } else {
        sampler_restore(&before, SITE_MALLOC);
    }
    return status;
}

static void hook_free(void *pool, void *block, int64_t size, int64_t alignment)
{
    struct sample removed;
    if (live_set_may_hold(block)) {
        sampler_freeing(block, &removed);
    }
    originals[FREE].release(pool, block, size, alignment);
}

/* A sibling class exports its functions. Their names have their parameters, and its table shows
 * which slots they are in: before the first are the destructor, the type, and an offset of 0. */
static bool has_known_methods(const struct copy *copy)
{
    static const char *const names[METHODS] = {"_ZN5arrow15ProxyMemoryPool8AllocateEllPPh",
                                               "_ZN5arrow15ProxyMemoryPool10ReallocateElllPPh",
                                               "_ZN5arrow15ProxyMemoryPool4FreeEPhll"};
    uint64_t first = 0;
    for (size_t i = 0; i < METHODS; i++) {
        uint64_t function = (uintptr_t)copy_function_named(copy, names[i]);
        if (function != 0 && i == 0) {
            first = imports_find_word(function, function);
        }
        if (first == 0 || peek_word(first + i * SLOT_BYTES) != function) {
            return false;
        }
    }
    return peek_word(first - (uint64_t)(FIRST_SLOT + 1) * SLOT_BYTES) != 0 &&
           peek_word(first - (uint64_t)(FIRST_SLOT + 2) * SLOT_BYTES) == 0;
}

static bool find_slots(const struct copy *copy)
{
    /* Elsewhere, the hidden argument is in a register that C cannot name. */
    const char *machine = peek_pointer(getauxval(AT_PLATFORM));
    if (machine == NULL || strcmp(machine, "x86_64") != 0 || !has_known_methods(copy)) {
        return false;
    }
    struct status *(*get_pool)(struct status *, const uint64_t **) =
        (struct status * (*)(struct status *, const uint64_t **))
            copy_function_named(copy, "_ZN5arrow20mimalloc_memory_poolEPPNS_10MemoryPoolE");
    struct status status = {0};
    const uint64_t *pool = NULL;
    if (get_pool == NULL || get_pool(&status, &pool)->failure != NULL ||
        !range_holds(copy->range, *pool)) {
        return false;
    }
    slots = *pool + (uint64_t)FIRST_SLOT * SLOT_BYTES;
    for (size_t i = 0; i < METHODS; i++) {
        originals[i].address = peek_word(slots + i * SLOT_BYTES);
    }
    hooked = copy;
    return true;
}

static uint64_t hook_of(size_t method)
{
    const uint64_t hooks[METHODS] = {(uintptr_t)hook_allocate, (uintptr_t)hook_reallocate,
                                     (uintptr_t)hook_free};
    return hooks[method];
}

bool arrow_hooks_install(const struct copy *copy)
{
    if (hooked != NULL ? hooked != copy : !find_slots(copy)) {
        return false;
    }
    /* Free() comes first, or a block could stay live for ever. */
    for (size_t i = METHODS; i-- > 0;) {
        if (!imports_swap_word(slots + i * SLOT_BYTES, originals[i].address, hook_of(i))) {
            arrow_hooks_remove();
            return false;
        }
    }
    return true;
}

void arrow_hooks_remove(void)
{
    for (size_t i = 0; i < METHODS; i++) {
        imports_swap_word(slots + i * SLOT_BYTES, hook_of(i), originals[i].address);
    }
}
