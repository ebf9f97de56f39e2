#include "agent/track/jemalloc_exits.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <time.h>

#include "agent/track/imports.h"
#include "agent/track/sampler.h"
#include "common/array.h"
#include "common/os/system.h"

enum {
    GUARDS = 4,
    GATE_TIMEOUT_S = 1,
    /* For a thread that had read a pointer just before we changed it, and was preempted. */
    GRACE_MS = 20
};

typedef void release_fn(void *);

static struct guard {
    const struct copy *copy;
    pthread_key_t key;
    release_fn *destructor; /* jemalloc's */
} guards[GUARDS];
static size_t guard_count;

/* A thread that ends holds it to read, and a change of the hooks to write. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
/* A bit for each guard whose list this thread has left. */
static _Thread_local uint8_t left_lists __attribute__((tls_model("initial-exec")));

/* The C library's destructors, by key. */
static uint64_t table_start;
static uint64_t table_stride;

void *_Atomic jemalloc_exits_deferred;
static pthread_key_t serving_key;
static release_fn *serving_free;
static uint64_t loader_slot;

static struct timespec gate_deadline(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GATE_TIMEOUT_S;
    return deadline;
}

/* It takes no lock, and brings the thread's state up to date. */
static void make_any_call(const struct copy *copy)
{
    control_call(copy, "version", NULL, NULL, NULL, 0);
}

static void end_thread(unsigned index, void *data)
{
    const struct guard *guard = &guards[index];
    if ((left_lists >> index & 1) != 0) {
        guard->destructor(data);
        return;
    }
    left_lists |= (uint8_t)(1U << index);
    struct timespec deadline = gate_deadline();
    bool is_held = pthread_rwlock_timedrdlock(&gate, &deadline) == 0;
    make_any_call(guard->copy);
    guard->destructor(data);
    if (is_held) {
        pthread_rwlock_unlock(&gate);
    }
}

#define DESTRUCTOR(index)                                                                          \
    static void end_thread_##index(void *data)                                                     \
    {                                                                                              \
        end_thread(index, data);                                                                   \
    }

DESTRUCTOR(0)
DESTRUCTOR(1)
DESTRUCTOR(2)
DESTRUCTOR(3)

static release_fn *const destructors[GUARDS] = {end_thread_0, end_thread_1, end_thread_2,
                                                end_thread_3};

/* No C library tells where the table is, so we look for two keys of our own in its globals. They
 * never get a value. glibc keeps the destructor of a deleted key, so this works only once. */
static void find_table(void)
{
    static bool is_tried;
    pthread_key_t keys[2];
    uint64_t places[2];
    size_t made = 0;
    uint64_t library = imports_find_definition("pthread_key_create").address;
    while (!is_tried && made < 2 && pthread_key_create(&keys[made], destructors[made]) == 0) {
        places[made] = imports_find_word(library, (uintptr_t)destructors[made]);
        made++;
    }
    is_tried = is_tried || made > 0;
    for (uint64_t stride = 8; made == 2 && stride <= 16; stride *= 2) {
        if (places[0] != 0 && places[0] - keys[0] * stride == places[1] - keys[1] * stride) {
            table_start = places[0] - keys[0] * stride;
            table_stride = stride;
        }
    }
    while (made > 0) {
        pthread_key_delete(keys[--made]);
    }
}

/* This thread has run no code of the module but jemalloc's, so only that key has a value. */
static bool find_key(const struct copy *copy, pthread_key_t *found)
{
    size_t count = 0;
    make_any_call(copy);
    for (pthread_key_t key = 0; table_start != 0 && key < PTHREAD_KEYS_MAX; key++) {
        if (pthread_getspecific(key) != NULL &&
            range_holds(copy->range, peek_word(table_start + key * table_stride))) {
            *found = key;
            count++;
        }
    }
    return count == 1;
}

static const struct guard *guard_destructor(const struct copy *copy)
{
    for (size_t i = 0; i < guard_count; i++) {
        if (guards[i].copy == copy) {
            return &guards[i];
        }
    }
    pthread_key_t key = 0;
    find_table();
    if (guard_count == GUARDS || !find_key(copy, &key)) {
        return NULL;
    }
    release_fn *_Atomic *slot = peek_pointer(table_start + key * table_stride);
    guards[guard_count] = (struct guard){copy, key, *slot};
    *slot = destructors[guard_count];
    return &guards[guard_count++];
}

/* The key has no value on a thread that jemalloc does not know, or that is past its destructors. */
static void free_for_loader(void *block)
{
    if (block == NULL || pthread_getspecific(serving_key) != NULL) {
        serving_free(block);
        return;
    }
    void *next = jemalloc_exits_deferred;
    do {
        *(void **)block = next;
    } while (!atomic_compare_exchange_weak(&jemalloc_exits_deferred, &next, block));
}

void jemalloc_exits_free_deferred(void)
{
    int saved_errno = errno;
    for (void *block = atomic_exchange(&jemalloc_exits_deferred, NULL); block != NULL;) {
        void *next = *(void **)block;
        struct sample removed;
        /* jemalloc calls no hook from within one. */
        sampler_freeing(block, &removed);
        serving_free(block);
        block = next;
    }
    errno = saved_errno;
}

static bool guard_loader(const struct guard *guard)
{
    /* musl's loader is its C library, which frees nothing for a thread that ends. */
    if (imports_find_definition("gnu_get_libc_version").address == 0 || loader_slot != 0) {
        return true;
    }
    uint64_t original = imports_find_definition("free").address;
    uint64_t slot =
        imports_find_word(imports_find_definition("_dl_deallocate_tls").address, original);
    serving_key = guard->key;
    *(void **)&serving_free = peek_pointer(original);
    loader_slot =
        slot != 0 && imports_swap_word(slot, original, (uintptr_t)free_for_loader) ? slot : 0;
    return loader_slot != 0;
}

void jemalloc_exits_release_loader(void)
{
    if (loader_slot != 0 &&
        imports_swap_word(loader_slot, (uintptr_t)free_for_loader, (uintptr_t)serving_free)) {
        loader_slot = 0;
    }
    jemalloc_exits_free_deferred();
}

bool jemalloc_exits_guard(const struct copy *copy, bool serves_free)
{
    size_t count = guard_count;
    const struct guard *guard = guard_destructor(copy);
    if (guard == NULL || (serves_free && !guard_loader(guard))) {
        return false;
    }
    if (guard_count != count || serves_free) {
        system_sleep_ms(GRACE_MS);
    }
    return true;
}

int jemalloc_exits_change(const struct copy *copy, const char *name, void *old, size_t *old_size,
                          void *value, size_t size)
{
    struct timespec deadline = gate_deadline();
    if (pthread_rwlock_timedwrlock(&gate, &deadline) != 0) {
        return EBUSY;
    }
    int status = control_call(copy, name, old, old_size, value, size);
    pthread_rwlock_unlock(&gate);
    return status;
}

void jemalloc_exits_after_fork(void)
{
    pthread_rwlock_init(&gate, NULL);
}
