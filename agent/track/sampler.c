/* Each thread counts down the bytes to its next sample. A hook that records something first visits
 * the tables: it raises one of several counters, and then checks that the profile is still running.
 * sampler_close() stops the profile, and frees the tables only once all those counters are zero.
 */
#include "agent/track/sampler.h"

#include <errno.h>
#include <string.h>

#include "agent/track/runtime_names.h"
#include "agent/track/runtimes.h"
#include "agent/track/sample_gap.h"
#include "agent/track/shortcuts.h"
#include "agent/track/unwinder.h"
#include "common/array.h"
#include "common/os/system.h"

enum {
    STRIPES = 16,
    /* A thread keeps its workspace while it is preempted, so there are many more than CPUs. */
    WORKSPACES = 2048,
    QUIET_TIMEOUT_MS = 3000
};

_Thread_local struct sampler_thread sampler_thread __attribute__((tls_model("initial-exec")));
uint32_t sampler_session;

static struct sampler_state state;
/* A hook that is late from the last profile reads this while the next one opens. */
static _Atomic uint64_t gap_interval;
static atomic_bool recording;
static _Atomic uint32_t threads_seen;
/* How many threads are using the tables. */
static struct {
    _Alignas(64) _Atomic uint32_t count;
} visitors[STRIPES];

/* A call stack is too large for the stack of a coroutine. The first workspaces belong to the
 * stripes, each to the visitor that found its stripe empty, which costs no further atomic
 * operation. The others are taken by their latches. */
static struct workspace {
    latch lock;
    struct call_stack stack;
    char padding[64]; /* so that neighbours share no cache line */
} * workspaces;

struct visit {
    int saved_errno;
    bool owns_stripe;
};

static void leave(struct visit visit)
{
    atomic_fetch_sub_explicit(&visitors[sampler_thread.stripe % STRIPES].count, 1,
                              memory_order_release);
    errno = visit.saved_errno;
    sampler_thread.is_inside = false;
}

static void seed_thread(void)
{
    struct sampler_thread *self = &sampler_thread;
    if (self->random == 0) {
        /* Before the clock is read: a library that fakes the time may allocate. */
        self->random = (uintptr_t)self << 16;
        self->stripe = (uint16_t)threads_seen++;
        self->random += clock_now_ns();
    }
}

static bool enter(struct visit *visit)
{
    struct sampler_thread *self = &sampler_thread;
    if (self->is_inside) {
        state.dropped++;
        return false;
    }
    if (!atomic_load_explicit(&recording, memory_order_relaxed)) {
        return false;
    }
    self->is_inside = true;
    visit->saved_errno = errno;
    seed_thread();
    /* In this order, and sampler_close() in the other: one of us sees the other. */
    visit->owns_stripe = visitors[self->stripe % STRIPES].count++ == 0;
    if (!recording) {
        leave(*visit);
        return false;
    }
    return true;
}

uint32_t sampler_now(void)
{
    return (uint32_t)((clock_coarse_ns() - state.start_ns) / (SAMPLER_TICK_MS * UINT64_C(1000000)));
}

static uint64_t next_gap(void)
{
    seed_thread();
    uint64_t interval = gap_interval;
    return interval > 0 ? sample_gap_next(&sampler_thread.random, interval) : 0;
}

/* An allocator need not keep frame pointers, so by those its frames cannot be counted. */
static void drop_allocator_frames(struct call_stack *stack)
{
    uint32_t count = sampler_thread.allocator_frames;
    if (count > 0 && count < stack->depth && !state.options.by_frame_pointers) {
        stack->depth -= count;
        memmove(stack->frames, stack->frames + count, stack->depth * sizeof stack->frames[0]);
    }
}

/* Returns 0 if there is no room, as stack_table_intern() does. */
static uint32_t find_site(struct visit visit, enum site_kind kind, const void *frame)
{
    /* Samples are too few to repay the memory of shortcuts. */
    bool may_repeat =
        kind == SITE_MALLOC && state.options.interval == 0 && sampler_thread.allocator_frames == 0;
    uint32_t site = may_repeat ? shortcuts_find(frame, &sampler_thread.readable_stack) : 0;
    if (site != 0) {
        return site;
    }
    size_t at = visit.owns_stripe ? sampler_thread.stripe % STRIPES : STRIPES;
    while (!visit.owns_stripe && !latch_try(&workspaces[at].lock)) {
        if (++at == WORKSPACES) {
            return 0;
        }
    }
    struct workspace *workspace = &workspaces[at];
    unwinder_capture(frame, &sampler_thread.readable_stack, &workspace->stack);
    drop_allocator_frames(&workspace->stack);
    site = stack_table_intern(state.stacks, &workspace->stack, kind);
    latch_give(&workspace->lock, 0);
    if (may_repeat) {
        shortcuts_add(frame, state.stacks, site);
    }
    return site;
}

static bool add_live(const struct sample *sample, enum site_kind kind)
{
    return kind == SITE_MALLOC ? live_set_add(sample, sampler_thread.stripe)
                               : map_set_add(state.mappings, sample);
}

static void record(uint64_t address, uint64_t size, enum site_kind kind, uint32_t site_id)
{
    struct sample sample = {address, size, site_id, sampler_now()};
    struct site *site = stack_table_site(state.stacks, sample.site);
    if (site != NULL) {
        uint64_t bytes = size;
        uint64_t blocks = STACK_BLOCK_FRACTION;
        if (kind == SITE_MALLOC && state.options.interval != 0) {
            double weight = poisson_weight(size, state.options.interval);
            bytes = (uint64_t)(weight * (double)size + 0.5);
            blocks = (uint64_t)(weight * STACK_BLOCK_FRACTION + 0.5);
        }
        atomic_fetch_add_explicit(&site->allocated_bytes, bytes, memory_order_relaxed);
        atomic_fetch_add_explicit(&site->allocated_blocks, blocks, memory_order_relaxed);
    }
    if (site == NULL || !add_live(&sample, kind)) {
        state.dropped++;
    }
}

__attribute__((flatten)) void sampler_allocated(const void *block, uint64_t size, const void *frame)
{
    struct sampler_thread *self = &sampler_thread;
    /* Read first: an interval that comes after this changes the number again. */
    uint32_t session = __atomic_load_n(&sampler_session, __ATOMIC_SEQ_CST);
    if (self->session != session) {
        self->session = session;
        self->countdown = next_gap();
    }
    if (sampler_counts_down(size)) {
        return;
    }
    self->countdown = next_gap();
    struct visit visit;
    if (block != NULL && enter(&visit)) {
        live_set_prefetch((uintptr_t)block);
        record((uintptr_t)block, size, SITE_MALLOC, find_site(visit, SITE_MALLOC, frame));
        leave(visit);
    }
}

__attribute__((flatten)) void sampler_freeing(const void *block, struct sample *removed)
{
    struct visit visit;
    removed->site = 0;
    /* The allocator is about to read it, and this way its miss of the cache overlaps with ours. */
    __builtin_prefetch(peek_pointer((uintptr_t)block - sizeof(uint64_t)), 1);
    if (live_set_likely_holds((uintptr_t)block) && enter(&visit)) {
        live_set_remove((uintptr_t)block, removed, sampler_thread.stripe);
        leave(visit);
    }
}

void sampler_mapped(const void *address, uint64_t size, const void *frame)
{
    struct visit visit;
    if (enter(&visit)) {
        record((uintptr_t)address, align_up(size, system_page_size()), SITE_MMAP,
               find_site(visit, SITE_MMAP, frame));
        leave(visit);
    }
}

void sampler_unmapping(const void *address, uint64_t size, struct sample *removed)
{
    struct visit visit;
    uint64_t start = (uintptr_t)address;
    size = align_up(size, system_page_size());
    removed->site = 0;
    /* The kernel will refuse any other range. */
    if (start % system_page_size() == 0 && start + size > start && enter(&visit)) {
        runtimes_note_unmapping((struct range){start, start + size});
        state.dropped += map_set_remove(state.mappings, start, size, removed) ? 0 : 1;
        leave(visit);
    }
}

void sampler_restore(const struct sample *sample, enum site_kind kind)
{
    struct visit visit;
    if (sample->site != 0 && enter(&visit)) {
        state.dropped += add_live(sample, kind) ? 0 : 1;
        leave(visit);
    }
}

void sampler_library_unloaded(void)
{
    struct visit visit;
    if (enter(&visit)) {
        unwinder_forget_rules();
        shortcuts_forget();
        leave(visit);
    }
}

static bool has_visitors(void)
{
    for (size_t i = 0; i < STRIPES; i++) {
        if (visitors[i].count != 0) {
            return true;
        }
    }
    return false;
}

bool sampler_close(struct error *err)
{
    recording = false;
    for (uint64_t deadline_ns = clock_after_ms(QUIET_TIMEOUT_MS); has_visitors();
         system_sleep_ms(1)) {
        if (clock_now_ns() > deadline_ns) {
            error_set(err, ERROR_BUSY,
                      "a thread is held up inside the profiler, so its memory cannot be released");
            return error_hint(err, "nothing is recorded any more; try again later");
        }
    }
    live_set_close();
    shortcuts_close();
    unwinder_close();
    runtime_names_close();
    stack_table_free(state.stacks);
    map_set_free(state.mappings);
    memory_free(workspaces);
    workspaces = NULL;
    state.stacks = NULL;
    state.mappings = NULL;
    return true;
}

bool sampler_open(struct sampler_options options, struct error *err)
{
    bool is_new_interval = sampler_session == 0 || options.interval != state.options.interval;
    state.options = options;
    gap_interval = options.interval;
    __atomic_add_fetch(&sampler_session, is_new_interval, __ATOMIC_SEQ_CST);
    state.stacks = stack_table_new();
    state.mappings = map_set_new();
    state.dropped = 0;
    latch_timeouts = 0;
    workspaces = memory_alloc(WORKSPACES * sizeof *workspaces);
    if (workspaces == NULL || state.stacks == NULL || state.mappings == NULL ||
        !live_set_open(options.capacity, options.interval == 0) || !runtime_names_open() ||
        (options.interval == 0 && !shortcuts_open()) || !unwinder_open(options.by_frame_pointers)) {
        sampler_close(err);
        error_set(err, ERROR_NO_MEMORY, "there is no address space for the profiler's tables");
        return error_hint(err, "lower --max-samples, or raise the process's limit (prlimit --as)");
    }
    return true;
}

void sampler_begin(void)
{
    state.start_ns = clock_coarse_ns();
    recording = true;
}

const struct sampler_state *sampler_state(void)
{
    return recording ? &state : NULL;
}

void sampler_after_fork(bool goes_on)
{
    latch_after_fork();
    for (size_t i = 0; i < STRIPES; i++) {
        visitors[i].count = sampler_thread.is_inside && sampler_thread.stripe % STRIPES == i;
    }
    /* Or each child would sample the same allocations as its parent. */
    sampler_thread.random += sampler_thread.random != 0 ? clock_now_ns() << 1 : 0;
    recording = recording && goes_on;
}
