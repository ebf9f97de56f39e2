#include "agent/track/allocator_hooks.h"

#include <errno.h>
#include <string.h>

#include "agent/allocators/errand.h"
#include "agent/track/arrow_hooks.h"
#include "agent/track/jemalloc_exits.h"
#include "agent/track/sampler.h"

enum {
    /* Both allocators call a hook from a function that goes through their hooks, and that from the
     * one that the program called. */
    ALLOCATOR_FRAMES = 2
};

/* As in jemalloc's include/jemalloc/internal/hook.h. 5.3.1 put pvalloc() before mallocx(), which
 * moved the last three up by one. */
enum jemalloc_call {
    CALL_MALLOC,
    CALL_POSIX_MEMALIGN,
    CALL_ALIGNED_ALLOC,
    CALL_CALLOC,
    CALL_MEMALIGN,
    CALL_VALLOC,
    CALL_MALLOCX_OR_PVALLOC,
    CALL_REALLOC_OR_MALLOCX,
};

enum {
    EXPAND_XALLOCX = 2
};

enum tcmalloc_changer {
    ADD_NEW,
    ADD_DELETE,
    REMOVE_NEW,
    REMOVE_DELETE
};

struct jemalloc_table {
    void (*allocated)(void *, enum jemalloc_call, void *, uintptr_t, const uintptr_t *);
    void (*freeing)(void *, int, void *, const uintptr_t *);
    void (*resized)(void *, int, void *, size_t, size_t, uintptr_t, const uintptr_t *);
    void *context;
};

__attribute__((always_inline)) static inline void note_block(const void *block, uint64_t size)
{
    if (block != NULL && !sampler_passes(size)) {
        sampler_thread.allocator_frames = ALLOCATOR_FRAMES;
        sampler_allocated(block, size, __builtin_frame_address(0));
        sampler_thread.allocator_frames = 0;
    }
}

static inline void forget_block(const void *block)
{
    struct sample removed;
    if (live_set_may_hold(block)) {
        sampler_freeing(block, &removed);
    }
}

static inline uint64_t requested_size(enum jemalloc_call call, const void *block,
                                      const uintptr_t *arguments)
{
    switch (call) {
    case CALL_MALLOC:
    case CALL_VALLOC:
    case CALL_MALLOCX_OR_PVALLOC:
        return arguments[0];
    case CALL_POSIX_MEMALIGN:
        return arguments[2];
    case CALL_CALLOC:
        return arguments[0] * arguments[1];
    case CALL_REALLOC_OR_MALLOCX:
        /* A build's version does not always tell which, but no block is half as large as its own
         * address, and jemalloc's addresses are all high. */
        return arguments[0] == 0 || arguments[0] > (uintptr_t)block / 2 ? arguments[1]
                                                                        : arguments[0];
    default:
        return arguments[1];
    }
}

static void jemalloc_allocated(void *context, enum jemalloc_call call, void *block,
                               uintptr_t result, const uintptr_t *arguments)
{
    (void)context;
    /* A failed posix_memalign() passes whatever the caller's variable held. */
    if (call != CALL_POSIX_MEMALIGN || result == 0) {
        note_block(block, requested_size(call, block, arguments));
    }
}

static void jemalloc_freeing(void *context, int call, void *block, const uintptr_t *arguments)
{
    (void)call;
    (void)arguments;
    forget_block(block);
    if (atomic_load_explicit(&jemalloc_exits_deferred, memory_order_relaxed) != NULL &&
        context != NULL) {
        jemalloc_exits_free_deferred();
    }
}

static void jemalloc_resized(void *context, int call, void *block, size_t old_size, size_t size,
                             uintptr_t result, const uintptr_t *arguments)
{
    (void)context;
    (void)result;
    if (call != EXPAND_XALLOCX || size != old_size) {
        forget_block(block);
        note_block(block, call == EXPAND_XALLOCX ? size : arguments[1]);
    }
}

static bool uses_low_addresses(const struct copy *copy)
{
    const char *use = NULL;
    return control_call(copy, "opt.dss", (void *)&use, &(size_t){sizeof use}, NULL, 0) == 0 &&
           strcmp(use, "primary") == 0;
}

static const char *install_in_jemalloc(struct allocator_hooks *hooks)
{
    static const char name[] = "experimental.hooks.install";
    if (hooks->copy->state != COPY_CALLABLE) {
        return "its mallctl() was not found";
    }
    const struct copy *copy = hooks->copy;
    control_enter(copy);
    /* Without arguments it changes nothing. */
    if (control_call(copy, name, NULL, NULL, NULL, 0) != EINVAL) {
        return "this version has no hooks";
    }
    if (uses_low_addresses(copy)) {
        return "its hooks are not used with dss:primary";
    }
    if (!jemalloc_exits_guard(copy, hooks->serves_malloc)) {
        return "its hooks could not be made safe for threads that end";
    }
    struct jemalloc_table table = {jemalloc_allocated, jemalloc_freeing, jemalloc_resized,
                                   hooks->serves_malloc ? hooks : NULL};
    int status = jemalloc_exits_change(copy, name, (void *)&hooks->handle,
                                       &(size_t){sizeof hooks->handle}, &table, sizeof table);
    if (status == 0) {
        return NULL;
    }
    if (hooks->serves_malloc) {
        jemalloc_exits_release_loader();
    }
    return status == EAGAIN ? "the program uses all four of its hooks"
                            : "it did not take our hooks";
}

static bool remove_from_jemalloc(struct allocator_hooks *hooks)
{
    const struct copy *copy = hooks->copy;
    control_enter(copy);
    if (jemalloc_exits_change(copy, "experimental.hooks.remove", NULL, NULL, (void *)&hooks->handle,
                              sizeof hooks->handle) != 0) {
        return false;
    }
    if (hooks->serves_malloc) {
        jemalloc_exits_release_loader();
    }
    return true;
}

static void tcmalloc_allocated(const void *block, size_t size)
{
    note_block(block, size);
}

static void tcmalloc_freeing(const void *block)
{
    forget_block(block);
}

static bool change_tcmalloc(const struct allocator_hooks *hooks, enum tcmalloc_changer changer)
{
    bool is_new = changer == ADD_NEW || changer == REMOVE_NEW;
    int (*change)(uintptr_t) = (int (*)(uintptr_t))hooks->changers[changer];
    return change(is_new ? (uintptr_t)tcmalloc_allocated : (uintptr_t)tcmalloc_freeing) != 0;
}

static const char *install_in_tcmalloc(struct allocator_hooks *hooks)
{
    static const char *const names[] = {[ADD_NEW] = "MallocHook_AddNewHook",
                                        [ADD_DELETE] = "MallocHook_AddDeleteHook",
                                        [REMOVE_NEW] = "MallocHook_RemoveNewHook",
                                        [REMOVE_DELETE] = "MallocHook_RemoveDeleteHook"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (hooks->changers[i] == NULL) {
            hooks->changers[i] = copy_function_named(hooks->copy, names[i]);
        }
        if (hooks->changers[i] == NULL) {
            return "it has no symbols for its hooks";
        }
    }
    if (change_tcmalloc(hooks, ADD_DELETE)) {
        if (change_tcmalloc(hooks, ADD_NEW)) {
            return NULL;
        }
        change_tcmalloc(hooks, REMOVE_DELETE);
    }
    return "the program uses all of its hooks";
}

static bool install(void *context, struct error *err)
{
    (void)err;
    struct allocator_hooks *hooks = *(struct allocator_hooks **)context;
    const char *obstacle = NULL;
    if (hooks->copy->kind == &kind_jemalloc) {
        obstacle = install_in_jemalloc(hooks);
    } else if (hooks->copy->kind == &kind_tcmalloc) {
        obstacle = install_in_tcmalloc(hooks);
    } else if (hooks->serves_malloc || hooks->copy->kind != &kind_mimalloc ||
               !arrow_hooks_install(hooks->copy)) {
        obstacle = "it has no hooks that hpcmd can use";
    }
    if (obstacle != NULL) {
        hooks->obstacle = obstacle;
    }
    hooks->is_installed = obstacle == NULL;
    return true;
}

static bool uninstall(void *context, struct error *err)
{
    struct allocator_hooks *hooks = *(struct allocator_hooks **)context;
    if (hooks->copy->kind == &kind_mimalloc) {
        arrow_hooks_remove();
    } else if (hooks->copy->kind == &kind_tcmalloc) {
        change_tcmalloc(hooks, REMOVE_NEW);
        change_tcmalloc(hooks, REMOVE_DELETE);
    } else if (!remove_from_jemalloc(hooks)) {
        return error_set(err, ERROR_BUSY, "the hooks could not be taken out of jemalloc");
    }
    hooks->is_installed = false;
    return true;
}

void allocator_hooks_install(struct allocator_hooks *hooks)
{
    struct error failure;
    if (!errand_run(install, NULL, (void *)&hooks, sizeof(struct allocator_hooks *), &failure)) {
        hooks->obstacle = "it did not answer";
    }
}

bool allocator_hooks_remove(struct allocator_hooks *hooks, struct error *err)
{
    if (!hooks->is_installed ||
        errand_run(uninstall, NULL, (void *)&hooks, sizeof(struct allocator_hooks *), err)) {
        return true;
    }
    return error_hint(err, "nothing is recorded any more; try again later");
}
