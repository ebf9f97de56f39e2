/* Takes the arenas' locks as glibc does, but gives up on one that is stuck. */
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/allocators/glibc/live.h"
#include "agent/runtime/keepalive.h"
#include "agent/runtime/patience.h"

enum {
    LOCK_TIMEOUT_MS = 2000,
    /* On a loaded machine, the holder of each arena may be waiting for a processor. */
    PATIENCES_PER_ROUND = 4,
    ALL_LOCKS_TIMEOUT_MS = 6000,
    FIRST_PATIENCE_MS = 10, /* for one arena while others are held */
    MAX_PATIENCE_MS = 160
};
/* The states of glibc's internal lock. */
enum {
    UNLOCKED,
    LOCKED,
    CONTENDED
};

static bool lock_until(uint64_t arena, uint64_t deadline_ns)
{
    _Atomic int *lock = peek_pointer(arena);
    int expected = UNLOCKED;
    if (atomic_compare_exchange_strong(lock, &expected, LOCKED)) {
        return true;
    }
    /* Giving up leaves the lock CONTENDED, so its holder still wakes the next in line. */
    while (atomic_exchange(lock, CONTENDED) != UNLOCKED) {
        uint64_t left_ns = clock_ns_until(deadline_ns);
        if (left_ns == 0 || keepalive_must_leave()) {
            return false;
        }
        syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, CONTENDED,
                &(struct timespec){.tv_nsec = (long)min_u64(left_ns, 25 * NS_PER_MS)});
    }
    return true;
}

/* True if a thread may have been waiting. */
static bool unlock(uint64_t arena)
{
    _Atomic int *lock = peek_pointer(arena);
    bool was_contended = atomic_exchange(lock, UNLOCKED) == CONTENDED;
    if (was_contended) {
        syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
    }
    return was_contended;
}

static bool explain_leaving(struct error *err)
{
    return error_set(err, ERROR_FAILED, "the agent's thread had to leave");
}

static bool explain_stuck(size_t number, struct error *err)
{
    if (keepalive_must_leave()) {
        return explain_leaving(err);
    }
    error_set(err, ERROR_BUSY, "arena %zu has been locked for %d ms", number, LOCK_TIMEOUT_MS);
    return error_hint(err, "try again; if it stays so, a thread is stuck inside malloc");
}

/* The main arena, then from the newest on. */
static size_t number_in_turn(const arena_list *arenas, size_t turn)
{
    return turn == 0 ? 0 : arenas->count - turn;
}

static void unlock_first(const arena_list *arenas, size_t count)
{
    for (size_t turn = 0; turn < count; turn++) {
        unlock(arenas->items[number_in_turn(arenas, turn)]);
    }
}

/* Returns how many it holds. */
static size_t lock_in_turn(const arena_list *arenas, uint64_t patience_ms)
{
    uint64_t deadline_ns = clock_after_ms(PATIENCES_PER_ROUND * patience_ms);
    size_t turn = 0;
    while (turn < arenas->count && lock_until(arenas->items[number_in_turn(arenas, turn)],
                                              min_u64(clock_after_ms(patience_ms), deadline_ns))) {
        turn++;
    }
    return turn;
}

bool arena_lock_all(const arena_list *arenas, struct error *err)
{
    uint64_t deadline_ns = clock_after_ms(ALL_LOCKS_TIMEOUT_MS);
    for (uint64_t patience_ms = FIRST_PATIENCE_MS; clock_now_ns() < deadline_ns;
         patience_ms = min_u64(patience_ms * 2, MAX_PATIENCE_MS)) {
        size_t turn = lock_in_turn(arenas, patience_ms);
        if (turn == arenas->count) {
            return true;
        }
        unlock_first(arenas, turn);
        if (keepalive_must_leave()) {
            return explain_leaving(err);
        }
        size_t number = number_in_turn(arenas, turn);
        if (!lock_until(arenas->items[number], clock_after_ms(LOCK_TIMEOUT_MS))) {
            return explain_stuck(number, err);
        }
        unlock(arenas->items[number]);
    }
    error_set(err, ERROR_BUSY, "the arenas could not all be locked at once within %d ms",
              ALL_LOCKS_TIMEOUT_MS);
    return error_hint(err, "try again when the machine is less busy");
}

void arena_unlock_all(const arena_list *arenas)
{
    unlock_first(arenas, arenas->count);
}

/* 0 after the last. `count` ends a list that damage has made a loop. */
static uint64_t arena_after(const struct glibc_layout *layout, uint64_t arena, size_t *count)
{
    uint64_t next = glibc_next_arena(layout, arena);
    return next != layout->main_arena && ++*count <= UINT16_MAX ? next : 0;
}

/* Heaps are 64 MiB apart. Two arenas that share a bit only cost a needless wait. */
static uint64_t bit_of(uint64_t arena)
{
    return UINT64_C(1) << (arena >> 26) % 64;
}

/* glibc's thread_arena is among its thread-local data. A thread without one may get any. */
static uint64_t find_callers_bits(const struct glibc_layout *layout)
{
    uint64_t self = (uint64_t)pthread_self();
    struct range tls = {self + layout->home.tls.start, self + layout->home.tls.end};
    size_t count = 0;
    for (uint64_t arena = layout->main_arena; arena != 0;
         arena = arena_after(layout, arena, &count)) {
        for (uint64_t at = align_up(tls.start, 8); at + 8 <= tls.end; at += 8) {
            if (peek_word(at) == arena) {
                return bit_of(arena);
            }
        }
    }
    return UINT64_MAX;
}

/* It waits only for the callers' arenas: the agent is needed most when another one is stuck. */
bool arena_await_callers(const struct glibc_layout *layout, uint64_t timeout_ms)
{
    static _Atomic uint64_t callers_bits;
    callers_bits |= find_callers_bits(layout);
    uint64_t bits = callers_bits;
    struct patience patience = patience_of_ms(timeout_ms);
    size_t count = 0;
    for (uint64_t arena = layout->main_arena; arena != 0;
         arena = arena_after(layout, arena, &count)) {
        _Atomic int *lock = peek_pointer(arena);
        while ((bits & bit_of(arena)) != 0 && *lock != UNLOCKED) {
            if (keepalive_must_leave() || !patience_nap(&patience)) {
                return false;
            }
        }
    }
    return true;
}

bool arena_lock(uint64_t arena, size_t number, struct error *err)
{
    if (keepalive_must_leave()) {
        return explain_leaving(err);
    }
    return lock_until(arena, clock_after_ms(LOCK_TIMEOUT_MS)) || explain_stuck(number, err);
}

void arena_unlock(uint64_t arena, bool goes_on)
{
    /* The lock is not fair: we would have it again before the thread that we woke is running. */
    if (unlock(arena) && goes_on) {
        int never_woken = 0;
        syscall(SYS_futex, &never_woken, FUTEX_WAIT_PRIVATE, 0,
                &(struct timespec){.tv_nsec = ARENA_SLICE_NS / 2});
    }
}
