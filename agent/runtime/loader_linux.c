/* glibc keeps these in struct rtld_global (sysdeps/generic/ldsodefs.h), in this order:
 * _dl_load_lock, _dl_load_write_lock, from 2.35 on _dl_load_tls_lock, and _dl_load_adds. Each lock
 * is a recursive pthread_mutex_t. The second is the one that a callback of dl_iterate_phdr() holds,
 * and the count is the one that the callback is told.
 */
#include "agent/runtime/loader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "agent/runtime/keepalive.h"
#include "agent/runtime/lock.h"
#include "agent/runtime/patience.h"
#include "common/heap/dynamic.h"
#include "common/os/cpu.h"

enum {
    TRY_MS = 10,
    HOOK_PATIENCE_MS = 100,
    PATIENCE_MS = 5000,
    SHORT_PATIENCE_MS = 50,
    /* In glibc's struct __pthread_mutex_s. */
    OWNER_OFFSET = 8,
    KIND_OFFSET = 16
};

static struct lock *locks[LOADER_LOCKS];
static atomic_bool was_stuck[LOADER_LOCKS];
static const _Atomic uint64_t *load_count;

static bool is_recursive(uint64_t mutex)
{
    return peek_int(mutex + KIND_OFFSET) == PTHREAD_MUTEX_RECURSIVE;
}

static bool is_held_by_caller(uint64_t mutex)
{
    return is_recursive(mutex) &&
           (long)peek_int(mutex + OWNER_OFFSET) == cpu_raw_syscall(SYS_gettid, (const long[6]){0});
}

static int find_locks(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    (void)context;
    struct dynamic tables = dynamic_read(module);
    const ElfW(Sym) *symbol = peek_pointer(dynamic_find(&tables, "_rtld_global"));
    if (symbol == NULL) {
        return 0;
    }
    const uint64_t step = sizeof(pthread_mutex_t);
    uint64_t start = module->dlpi_addr + symbol->st_value;
    for (uint64_t at = start + step; at + 3 * step <= start + symbol->st_size; at += 8) {
        if (!is_held_by_caller(at) || !is_recursive(at - step)) {
            continue;
        }
        bool has_tls_lock = peek_word(at + step) != module->dlpi_adds && is_recursive(at + step);
        uint64_t count = at + (has_tls_lock ? 2 : 1) * step;
        if (peek_word(count) == module->dlpi_adds) {
            locks[LOADER_LOADING] = peek_pointer(at - step);
            locks[LOADER_LIST] = peek_pointer(at);
            locks[LOADER_TLS] = has_tls_lock ? peek_pointer(at + step) : NULL;
            load_count = peek_pointer(count);
            break;
        }
    }
    return 1;
}

void loader_prepare(void)
{
    dl_iterate_phdr(find_locks, NULL);
}

static bool is_free_within(enum loader_lock lock, unsigned timeout_ms)
{
    if (locks[lock] == NULL) {
        return true;
    }
    if (!lock_take_within(locks[lock], timeout_ms)) {
        return false;
    }
    lock_give(locks[lock]);
    return true;
}

bool loader_try(enum loader_lock lock)
{
    return is_free_within(lock, TRY_MS);
}

bool loader_try_in_hook(enum loader_lock lock)
{
    static atomic_bool has_failed[LOADER_LOCKS];
    bool is_free = is_free_within(lock, has_failed[lock] ? 0 : HOOK_PATIENCE_MS);
    has_failed[lock] = !is_free;
    return is_free;
}

bool loader_await(enum loader_lock lock, bool (*try)(enum loader_lock lock))
{
    struct patience patience = patience_of_ms(was_stuck[lock] ? SHORT_PATIENCE_MS : PATIENCE_MS);
    while (!try(lock)) {
        if (keepalive_must_leave()) {
            return false;
        }
        if (!patience_nap(&patience)) {
            was_stuck[lock] = true;
            return false;
        }
    }
    was_stuck[lock] = false;
    return true;
}

uint64_t loader_count_loads(void)
{
    return load_count != NULL ? *load_count : 0;
}
