#include "agent/track/hooks.h"

#include <string.h>
#include <sys/mman.h>

#include "agent/runtime/libc.h"
#include "agent/track/imports.h"
#include "agent/track/linked_heaps.h"
#include "agent/track/page_hooks.h"
#include "agent/track/sampler.h"
#include "common/array.h"

/* Every function here takes words and returns at most one. A hook hands on as many as the longest
 * of its kind has, and the original ignores the rest. */
typedef uintptr_t word;
typedef word allocate_fn(word, word, word);
typedef word remap_fn(word, word, word, word, word);
typedef word map_fn(word, word, word, word, word, word);

/* clang-format off */
/* The name, and the size of the block in terms of the arguments a, b and c. */
#define ALLOCATORS(X) \
    X(malloc, a) X(calloc, a * b) X(memalign, b) X(aligned_alloc, b) X(valloc, a) X(pvalloc, a) \
    X(mallocx, a) X(_Znwm, a) X(_Znam, a) X(_ZnwmRKSt9nothrow_t, a) X(_ZnamRKSt9nothrow_t, a) \
    X(_ZnwmSt11align_val_t, a) X(_ZnamSt11align_val_t, a) \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, a) X(_ZnamSt11align_val_tRKSt9nothrow_t, a) \
    X(strdup, copy_size(a, PTRDIFF_MAX)) X(strndup, copy_size(a, b))
#define RESIZERS(X) X(realloc, b) X(reallocarray, saturated_product(b, c)) X(rallocx, b)
#define RELEASERS(X) \
    X(free, 0) X(dallocx, 0) X(sdallocx, 0) X(free_sized, 0) X(free_aligned_sized, 0) \
    X(_ZdlPv, 0) X(_ZdaPv, 0) X(_ZdlPvm, 0) X(_ZdaPvm, 0) \
    X(_ZdlPvRKSt9nothrow_t, 0) X(_ZdaPvRKSt9nothrow_t, 0) \
    X(_ZdlPvSt11align_val_t, 0) X(_ZdaPvSt11align_val_t, 0) \
    X(_ZdlPvmSt11align_val_t, 0) X(_ZdaPvmSt11align_val_t, 0) \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, 0) X(_ZdaPvSt11align_val_tRKSt9nothrow_t, 0)
#define OF_THE_ALLOCATOR(X) ALLOCATORS(X) RESIZERS(X) RELEASERS(X) X(posix_memalign, 0)
#define OF_THE_SYSTEM(X) X(mmap, 0) X(mmap64, 0) X(munmap, 0) X(mremap, 0) X(dlclose, 0)

#define AS_NUMBER(name, size) HOOK_##name,
enum hook { OF_THE_ALLOCATOR(AS_NUMBER) OF_THE_SYSTEM(AS_NUMBER) HOOKS, FIRST_OF_SYSTEM = HOOK_mmap };
/* clang-format on */

static union {
    allocate_fn *allocate;
    remap_fn *remap;
    map_fn *map;
    uint64_t address;
} originals[HOOKS];

static struct redirection redirections[HOOKS];
static enum hook redirected_hooks[HOOKS];
static size_t redirection_count;
static uint64_t spared_module;
static bool is_allocator_in_program;
static bool is_installed; /* wholly or in part */
/* Hooked functions that get their block from another hook. */
static struct range wrappers[4];
static size_t wrapper_count;

/* The hooks jump to these, so a stack begins at the host's call. */
#define SLOW_PATH __attribute__((noinline)) static
#define CALLER __builtin_frame_address(0)

static word saturated_product(word count, word size)
{
    word product = 0;
    return __builtin_mul_overflow(count, size, &product) ? UINTPTR_MAX : product;
}

/* mimalloc's strdup() accepts NULL. */
static word copy_size(word string, word limit)
{
    return string != 0 ? strnlen(peek_pointer(string), limit) + 1 : 0;
}

static bool is_in_wrapper(const void *code)
{
    for (size_t i = 0; i < wrapper_count; i++) {
        if (range_holds(wrappers[i], (uintptr_t)code)) {
            return true;
        }
    }
    return false;
}

SLOW_PATH word allocate(word a, word b, word c, word size, enum hook hook)
{
    uint64_t countdown = sampler_thread.countdown;
    uint32_t session = sampler_thread.session;
    word block = originals[hook].allocate(a, b, c);
    /* A wrapper's turn to be sampled must not be used up by the hook inside it. */
    if (wrapper_count > 0) {
        sampler_thread.countdown = countdown;
        sampler_thread.session = session;
    }
    /* Only the wrapper's hook records it. Samples are independent, so to drop one biases no other.
     */
    sampler_allocated(is_in_wrapper(__builtin_return_address(0)) ? NULL : peek_pointer(block), size,
                      CALLER);
    return block;
}

SLOW_PATH word resize(word a, word b, word c, word size, enum hook hook)
{
    struct sample before = {0};
    if (a != 0 && live_set_may_hold(peek_pointer(a))) {
        sampler_freeing(peek_pointer(a), &before);
    }
    word block = originals[hook].allocate(a, b, c);
    if (block == 0 && size != 0) {
        sampler_restore(&before, SITE_MALLOC);
    } else if (!sampler_passes(size)) {
        sampler_allocated(peek_pointer(block), size, CALLER);
    }
    return block;
}

SLOW_PATH word release(word a, word b, word c, enum hook hook)
{
    struct sample before;
    sampler_freeing(peek_pointer(a), &before);
    return originals[hook].allocate(a, b, c);
}

/* Each begins a cache line, so that its fast path lies in one. */
#define FAST_PATH __attribute__((aligned(64))) static

#define ALLOCATOR_VARIANT(function, hook, size, passes)                                            \
    FAST_PATH word function(word a, word b, word c)                                                \
    {                                                                                              \
        word bytes = (size);                                                                       \
        return passes(bytes) ? originals[hook].allocate(a, b, c) : allocate(a, b, c, bytes, hook); \
    }

/* The quick variant skips the check of sampler_session, a fifth of the cost of sampling. */
#define ALLOCATOR_HOOK(name, size)                                                                 \
    ALLOCATOR_VARIANT(hook_##name, HOOK_##name, size, sampler_passes)                              \
    ALLOCATOR_VARIANT(quick_##name, HOOK_##name, size, sampler_counts_down)

#define RESIZER_HOOK(name, size)                                                                   \
    FAST_PATH word hook_##name(word a, word b, word c)                                             \
    {                                                                                              \
        word bytes = (size);                                                                       \
        return !live_set_may_hold(peek_pointer(a)) && sampler_passes(bytes)                        \
                   ? originals[HOOK_##name].allocate(a, b, c)                                      \
                   : resize(a, b, c, bytes, HOOK_##name);                                          \
    }

#define RELEASER_HOOK(name, size)                                                                  \
    FAST_PATH word hook_##name(word a, word b, word c)                                             \
    {                                                                                              \
        return live_set_may_hold(peek_pointer(a)) ? release(a, b, c, HOOK_##name)                  \
                                                  : originals[HOOK_##name].allocate(a, b, c);      \
    }                                                                                              \
    static word unfiltered_##name(word a, word b, word c)                                          \
    {                                                                                              \
        return release(a, b, c, HOOK_##name);                                                      \
    }

ALLOCATORS(ALLOCATOR_HOOK)
RESIZERS(RESIZER_HOOK)
RELEASERS(RELEASER_HOOK)

static word hook_posix_memalign(word out, word alignment, word size)
{
    word status = originals[HOOK_posix_memalign].allocate(out, alignment, size);
    if ((int)status == 0 && !sampler_passes(size)) {
        sampler_allocated(peek_pointer(peek_word(out)), size, CALLER);
    }
    return status;
}

static bool has_failed(word address)
{
    return address == UINTPTR_MAX;
}

/* Address space that cannot be used is a reservation, and costs nothing. */
static void note_mapping(word address, word size, word protection, const void *caller,
                         const void *frame)
{
    struct sample replaced;
    if (has_failed(address)) {
        return;
    }
    if ((int)protection == PROT_NONE || !page_hooks_may_unwind(caller)) {
        sampler_unmapping(peek_pointer(address), size, &replaced);
    } else {
        sampler_mapped(peek_pointer(address), size, frame);
    }
}

#define MAP_HOOK(name)                                                                             \
    static word hook_##name(word wanted, word size, word protection, word flags, word fd,          \
                            word offset)                                                           \
    {                                                                                              \
        word address = originals[HOOK_##name].map(wanted, size, protection, flags, fd, offset);    \
        note_mapping(address, size, protection, __builtin_return_address(0), CALLER);              \
        return address;                                                                            \
    }

MAP_HOOK(mmap)
MAP_HOOK(mmap64)

static word hook_munmap(word address, word size, word unused)
{
    struct sample before;
    sampler_unmapping(peek_pointer(address), size, &before);
    word status = originals[HOOK_munmap].allocate(address, size, unused);
    if ((int)status != 0) {
        sampler_restore(&before, SITE_MMAP);
    }
    return status;
}

static word hook_mremap(word old, word old_size, word size, word flags, word wanted)
{
    enum {
        KEEPS_OLD = 4
    }; /* MREMAP_DONTUNMAP */
    struct sample before;
    sampler_unmapping(peek_pointer(old), (flags & KEEPS_OLD) != 0 ? 0 : old_size, &before);
    word address = originals[HOOK_mremap].remap(old, old_size, size, flags, wanted);
    if (has_failed(address)) {
        sampler_restore(&before, SITE_MMAP);
    } else if (page_hooks_may_unwind(__builtin_return_address(0))) {
        sampler_mapped(peek_pointer(address), size, CALLER);
    }
    return address;
}

static word hook_dlclose(word library, word b, word c)
{
    word status = originals[HOOK_dlclose].allocate(library, b, c);
    sampler_library_unloaded();
    return status;
}

/* libstdc++'s new and libc's strdup() call malloc() through their imports, and would count twice.
 * A library that wraps malloc() may leave free() to libc. */
static bool belongs_to_allocator(enum hook hook, uint64_t address, struct range allocator,
                                 struct range libc)
{
    bool calls_malloc = hook == HOOK_strdup || hook == HOOK_strndup || hook == HOOK_reallocarray;
    return range_holds(libc, address) ? !calls_malloc : range_holds(allocator, address);
}

/* musl has no unwind tables, so a stack that began in one of its functions that call malloc() would
 * end there. Those that make a tail call leave no frame and need no hook. The others are hooked as
 * wrappers. */
static bool choose_without_tables(enum hook hook, struct definition original)
{
    if (hook == HOOK_calloc || hook == HOOK_posix_memalign || hook == HOOK_strdup ||
        hook == HOOK_strndup) {
        wrappers[wrapper_count++] =
            (struct range){original.address, original.address + original.bytes};
    }
    return hook != HOOK_memalign && hook != HOOK_valloc && hook != HOOK_reallocarray;
}

static bool wants_hook(enum hook hook, struct definition original, struct range allocator,
                       struct range libc)
{
    if (hook >= FIRST_OF_SYSTEM) {
        return original.address != 0;
    }
    if (!libc_has_unwind_tables() && range_holds(libc, original.address)) {
        return choose_without_tables(hook, original);
    }
    return belongs_to_allocator(hook, original.address, allocator, libc);
}

/* Once: a hook that the host has copied must keep its original. */
static void find_originals(void)
{
#define AS_REDIRECTION(name, size) {#name, {0}, (uintptr_t)hook_##name},
    const struct redirection all[HOOKS] = {OF_THE_ALLOCATOR(AS_REDIRECTION)
                                               OF_THE_SYSTEM(AS_REDIRECTION)};
    struct definition allocator = imports_find_definition("malloc");
    struct range libc = imports_find_definition("__libc_current_sigrtmin").module;
    /* Another allocator's calls of itself and of mmap() are not the program's. */
    if (!range_holds(libc, allocator.address) && !allocator.is_in_program) {
        spared_module = allocator.address;
    }
    is_allocator_in_program = allocator.is_in_program;
    for (enum hook hook = 0; hook < HOOKS; hook++) {
        struct redirection item = all[hook];
        item.original = imports_find_definition(item.name);
        originals[hook].address = item.original.address;
        if (wants_hook(hook, item.original, allocator.module, libc)) {
            redirected_hooks[redirection_count] = hook;
            redirections[redirection_count++] = item;
        }
    }
    if (imports_have_missed()) {
        redirection_count = wrapper_count = 0;
        spared_module = 0;
    }
}

static void choose_variants(void)
{
#define AS_VARIANTS(name, size) [HOOK_##name] = {hook_##name, quick_##name},
#define AS_RELEASERS(name, size) [HOOK_##name] = {hook_##name, unfiltered_##name},
    static allocate_fn *const variants[HOOKS][2] = {ALLOCATORS(AS_VARIANTS)};
    static allocate_fn *const releasers[HOOKS][2] = {RELEASERS(AS_RELEASERS)};
    for (size_t i = 0; i < redirection_count; i++) {
        allocate_fn *variant = variants[redirected_hooks[i]][sampler_session == 1];
        variant = variant != NULL ? variant : releasers[redirected_hooks[i]][live_set_takes_all()];
        redirections[i].hook = variant != NULL ? (uintptr_t)variant : redirections[i].hook;
    }
}

bool hooks_install(struct hook_gaps *gaps, struct error *err)
{
    if (redirection_count == 0 && !imports_have_missed()) {
        find_originals();
    }
    if (!imports_await_loader(err)) {
        return false;
    }
    is_installed = true;
    choose_variants();
    /* If the allocator has hooks, the libraries' calls would count twice. If it has none, their
     * blocks would stay live after the program has freed them. */
    enum heap_record record = linked_heaps_begin();
    size_t first = 0;
    while (record != RECORD_IMPORTS && first < redirection_count &&
           redirected_hooks[first] < FIRST_OF_SYSTEM) {
        first++;
    }
    size_t refused = 0;
    bool ok = imports_redirect(redirections + first, redirection_count - first, spared_module,
                               &refused, err);
    gaps->allocator_in_program = is_allocator_in_program && record != RECORD_BLOCKS;
    gaps->refused_slots = refused > 0;
    return ok;
}

bool hooks_remove(struct error *err)
{
    imports_forget_miss();
    is_installed = is_installed && !imports_restore(redirections, redirection_count, err);
    return !is_installed;
}
