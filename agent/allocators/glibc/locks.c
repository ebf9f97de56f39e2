/* Takes the arenas' locks as glibc does, but gives up on one that is stuck. */
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/allocators/glibc/live.h"
#include "agent/runtime/keepalive.h"

enum {
    LOCK_TIMEOUT_MS = 2000,
    /* On a loaded machine, the holder of each arena may be waiting for a processor. */
    PATIENCES_A_ROUND = 4,
    ALL_LOCKS_TIMEOUT_MS = 6000,
    FIRST_PATIENCE_MS = 10, /* for one arena while others are held */
    MOST_PATIENCE_MS = 160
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
        if (left_ns == 0) {
            return false;
        }
        syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, CONTENDED,
                &(struct timespec){.tv_nsec = (long)min_u64(left_ns, 100 * NS_PER_MS)});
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

static bool explain_stuck(size_t number, struct error *err)
{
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
    uint64_t deadline_ns = clock_after_ms(PATIENCES_A_ROUND * patience_ms);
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
         patience_ms = min_u64(patience_ms * 2, MOST_PATIENCE_MS)) {
        size_t turn = lock_in_turn(arenas, patience_ms);
        if (turn == arenas->count) {
            return true;
        }
        unlock_first(arenas, turn);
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

bool arena_lock(uint64_t arena, size_t number, struct error *err)
{
    if (keepalive_must_leave()) {
        return error_set(err, ERROR_FAILED, "the agent's thread had to leave");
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
