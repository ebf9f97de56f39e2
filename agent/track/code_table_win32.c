#include "agent/track/code_table_win32.h"

#include <stdatomic.h>
#include <string.h>

#include "agent/process/stop_world_win32.h"
#include "agent/runtime/lock.h"

enum {
    CAPACITY = 4096,
    PATH_BYTES = 1024,
    REASON_LOADED = 1
};

struct entry {
    struct range range;
    unsigned alias;
    atomic_bool is_current; /* no later module has taken its addresses */
    char build_id[24];
    char path[PATH_BYTES];
};

/* As LDR_DLL_LOADED_NOTIFICATION_DATA, which no header has. */
struct notification {
    ULONG flags;
    const UNICODE_STRING *path;
    const UNICODE_STRING *name;
    void *base;
};

typedef void CALLBACK listener(ULONG reason, const struct notification *module, void *context);
typedef NTSTATUS NTAPI register_listener(ULONG flags, listener *call, void *context, void **cookie);

typedef ARRAY(struct entry) entry_list;

static struct lock lock; /* for changes */
static struct entry *entries;
static _Atomic size_t count;

static void describe(struct entry *entry, uint64_t base, const UNICODE_STRING *path)
{
    *entry = (struct entry){.range = nt_module_range(peek_pointer(base)), .is_current = true};
    nt_build_id(base, entry->build_id);
    nt_narrow(path, entry->path, sizeof entry->path);
}

static void record(struct entry *module)
{
    uint64_t taken = 0;
    bool is_known = false;
    lock_take(&lock);
    for (struct entry *entry = entries; entries != NULL && entry < entries + count; entry++) {
        if (entry->range.start < module->range.end && module->range.start < entry->range.end) {
            entry->is_current = entry->range.start == module->range.start &&
                                strcmp(entry->build_id, module->build_id) == 0 &&
                                strcmp(entry->path, module->path) == 0;
            is_known = is_known || entry->is_current;
            taken |= UINT64_C(1) << entry->alias;
        }
    }
    /* The last alias has no entries, so its frames stay without names and never get wrong ones. */
    module->alias = (unsigned)__builtin_ctzll(~taken);
    if (entries != NULL && !is_known && module->alias < CODE_ALIASES - 1 && count < CAPACITY) {
        memcpy(&entries[count], module, sizeof *module);
        count++;
    }
    lock_give(&lock);
}

/* Under the loader's lock, so it only takes a note. */
static void CALLBACK on_module(ULONG reason, const struct notification *module, void *context)
{
    (void)context;
    if (reason == REASON_LOADED && !RtlDllShutdownInProgress()) {
        struct entry entry;
        describe(&entry, (uintptr_t)module->base, module->path);
        record(&entry);
    }
}

bool code_table_open(void)
{
    /* It stays for good: taking it back would wait for the loader. */
    static void *cookie;
    register_listener *listen = (register_listener *)(void (*)(void))GetProcAddress(
        peek_pointer(nt_ntdll_range().start), "LdrRegisterDllNotification");
    lock_take(&lock);
    count = 0;
    entries = memory_alloc(CAPACITY * sizeof *entries);
    lock_give(&lock);
    return entries != NULL && (cookie != NULL || listen(0, on_module, NULL, &cookie) == 0);
}

void code_table_close(void)
{
    lock_take(&lock);
    count = 0;
    memory_free(entries);
    entries = NULL;
    lock_give(&lock);
}

static void collect(void *context, uint64_t base, const UNICODE_STRING *path)
{
    entry_list *found = context;
    if (ARRAY_RESERVE(found, found->count + 1)) {
        describe(&found->items[found->count++], base, path);
    }
}

static bool collect_all(void *found, struct error *err)
{
    (void)err;
    nt_each_module(collect, found);
    return true;
}

bool code_table_fill(struct error *err)
{
    /* They are recorded afterwards, since a suspended thread may hold the table's lock. */
    entry_list found = {0};
    bool ok = stop_world_run(collect_all, &found, STOP_WORLD_LIMIT_MS, NULL, err);
    for (size_t i = 0; ok && i < found.count; i++) {
        record(&found.items[i]);
    }
    ARRAY_FREE(&found);
    return ok;
}

uint64_t code_table_name(uint64_t pc, size_t *hint)
{
    size_t total = count;
    unsigned alias = 0;
    for (size_t i = 0, at = *hint; i < total; i++, at = at + 1 < total ? at + 1 : 0) {
        if (range_holds(entries[at].range, pc)) {
            if (entries[at].is_current) {
                *hint = at;
                return pc | (uint64_t)entries[at].alias << CODE_ALIAS_SHIFT;
            }
            alias = CODE_ALIASES - 1;
        }
    }
    return pc | (uint64_t)alias << CODE_ALIAS_SHIFT;
}

bool code_table_holds(uint64_t pc, size_t *hint)
{
    size_t total = count;
    for (size_t i = 0, at = *hint; i < total; i++, at = at + 1 < total ? at + 1 : 0) {
        if (range_holds(entries[at].range, pc)) {
            *hint = at;
            return true;
        }
    }
    return false;
}

bool code_table_get(size_t index, struct heap_module *module)
{
    if (index >= count) {
        return false;
    }
    struct entry *entry = &entries[index];
    uint64_t shift = (uint64_t)entry->alias << CODE_ALIAS_SHIFT;
    *module = (struct heap_module){entry->range.start + shift, entry->range.end + shift,
                                   entry->range.start + shift, entry->path, entry->build_id};
    return true;
}
