#include "agent/jobs/evidence_store.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "agent/runtime/settings.h"
#include "common/os/system.h"
#include "common/text.h"
#include "common/units.h"
#include "protocol/evidence.h"

enum {
    PROGRAM_BYTES = 40,
    /* The summary says why the rest is missing, so it has room beyond a set's bounds. */
    SUMMARY_BYTES = 8192
};

static uint64_t days_in_month(uint64_t year, uint64_t month)
{
    static const uint8_t days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month] + (month == 1 && is_leap ? 1U : 0U);
}

/* Not gmtime_r(), which takes a lock of the host's and may call its malloc(). */
static void append_time(struct buffer *out, uint64_t time_ms)
{
    uint64_t day = time_ms / 86400000;
    uint64_t months = UINT64_C(1970) * 12;
    for (; day >= days_in_month(months / 12, months % 12); months++) {
        day -= days_in_month(months / 12, months % 12);
    }
    uint64_t seconds = time_ms / 1000 % 86400;
    buffer_printf(out, "%" PRIu64 "T%06" PRIu64 ".%03" PRIu64 "Z",
                  months / 12 * 10000 + (months % 12 + 1) * 100 + day + 1,
                  seconds / 3600 * 10000 + seconds / 60 % 60 * 100 + seconds % 60, time_ms % 1000);
}

/* Without a dash in the program's name, no program's prefix begins another's. */
static void append_prefix(struct buffer *out, const char *program)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.";
    buffer_printf(out, EVIDENCE_PREFIX);
    for (size_t i = 0; i < PROGRAM_BYTES && program[i] != '\0'; i++) {
        buffer_append(out, strchr(plain, program[i]) != NULL ? &program[i] : "_", 1);
    }
    buffer_printf(out, "-");
}

static int compare_newest_first(const void *left, const void *right)
{
    return strcmp(((const struct stored_set *)right)->name,
                  ((const struct stored_set *)left)->name);
}

/* An operator who renames or copies a set wants to keep it. */
static bool has_time_and_pid(const char *ending)
{
    static const char form[] = "00000000T000000.000Z-0";
    for (size_t i = 0; i < sizeof form - 1; i++) {
        if (form[i] == '0' ? ending[i] < '0' || ending[i] > '9' : ending[i] != form[i]) {
            return false;
        }
    }
    const char *rest = ending + sizeof form - 1;
    return rest[strspn(rest, "0123456789")] == '\0';
}

/* Leaves the sets in the order in which they are worth keeping. */
static void rank_older(struct evidence_store *store, size_t prefix_bytes, const char *superseded)
{
    ARRAY_SORT(&store->older, compare_newest_first);
    struct stored_set last = {0};
    size_t count = 0;
    for (size_t i = 0; i < store->older.count; i++) {
        struct stored_set set = store->older.items[i];
        if (!has_time_and_pid(set.name + prefix_bytes)) {
            continue;
        }
        store->older_bytes += set.bytes;
        if (superseded != NULL && strcmp(set.name, text_base_name(superseded)) == 0) {
            last = set;
        } else {
            store->older.items[count++] = set;
        }
    }
    if (last.name[0] != '\0') {
        store->older.items[count++] = last;
    }
    store->older.count = count;
}

static void remove_oldest(struct evidence_store *store)
{
    const struct stored_set *oldest = &store->older.items[--store->older.count];
    folder_remove(&store->folder, oldest->name);
    store->older_bytes -= oldest->bytes;
}

static void lower_bound(struct evidence_store *store, uint64_t bytes, const char *bound)
{
    if (bytes < store->max_bytes) {
        store->max_bytes = bytes;
        store->bound = bound;
    }
}

static void set_bounds(struct evidence_store *store, uint64_t room_bytes)
{
    store->max_total_bytes = settings.dump_max_bytes;
    store->max_bytes = FIGURE_UNKNOWN;
    /* So a dump that proves too large has not pushed out the set before it. */
    lower_bound(store, settings.dump_max_bytes / 2 - SUMMARY_BYTES, "half of dump_max");
    lower_bound(store, store->folder.free_bytes / 2, "half of the free space in dump_dir");
    /* Until it is on a disk, what we write counts toward the memory limit. */
    store->max_cached_bytes = room_bytes / 4;
    if (store->folder.is_memory) {
        lower_bound(store, room_bytes / 4,
                    "a quarter of the memory that is left, since dump_dir is in memory");
    }
}

static bool make_set(struct evidence_store *store, struct buffer *name, const char *superseded,
                     struct error *err)
{
    if (!folder_list(&store->folder, buffer_text(name), &store->older, err)) {
        return false;
    }
    rank_older(store, name->size, superseded);
    append_time(name, clock_wall_ms());
    buffer_printf(name, "-%d", system_process_id());
    buffer_printf(&store->path, "%s/%s", settings_dump_dir(), buffer_text(name));
    if (name->failed || store->path.failed) {
        return error_no_memory(err);
    }
    if (!folder_begin_set(&store->folder, name->data, err)) {
        return false;
    }
    store->is_empty = true;
    while (store->older.count >= settings.dump_keep) {
        remove_oldest(store);
    }
    return true;
}

bool evidence_store_open(struct evidence_store *store, const char *program, const char *superseded,
                         uint64_t room_bytes, struct error *err)
{
    *store = (struct evidence_store){0};
    struct buffer name = {0};
    append_prefix(&name, program);
    bool ok = folder_open(&store->folder, settings_dump_dir(), err) &&
              make_set(store, &name, superseded, err);
    set_bounds(store, room_bytes);
    buffer_free(&name);
    return ok;
}

void evidence_store_close(struct evidence_store *store)
{
    /* Rotation does not know a folder without files for a set. */
    if (store->is_empty) {
        folder_remove(&store->folder, text_base_name(store->path.data));
    }
    folder_close(&store->folder);
    ARRAY_FREE(&store->older);
    buffer_free(&store->path);
}

bool evidence_store_create(struct evidence_store *store, const char *name, struct error *err)
{
    store->file_bytes = 0;
    store->is_summary = strcmp(name, EVIDENCE_SUMMARY) == 0;
    return folder_create(&store->folder, name, err);
}

bool evidence_store_write(struct evidence_store *store, const void *data, size_t size,
                          struct error *err)
{
    if (!store->is_summary && store->bytes + size > store->max_bytes) {
        return error_set(err, ERROR_IO, "the evidence would pass %s, which is %s",
                         units_bytes(store->max_bytes).text, store->bound);
    }
    while (store->older.count > 0 &&
           store->older_bytes + store->bytes + size > store->max_total_bytes) {
        remove_oldest(store);
    }
    if (!store->is_summary && store->cached_bytes + size > store->max_cached_bytes) {
        folder_flush(&store->folder);
        store->cached_bytes = 0;
    }
    store->bytes += size;
    store->file_bytes += size;
    store->cached_bytes += size;
    return folder_write(&store->folder, data, size, err);
}

bool evidence_store_commit(struct evidence_store *store, struct error *err)
{
    if (!folder_commit(&store->folder, err)) {
        return false;
    }
    /* Each summary replaces the one before. */
    if (store->is_summary) {
        store->bytes -= store->summary_bytes;
        store->summary_bytes = store->file_bytes;
    }
    store->file_bytes = 0;
    store->is_empty = false;
    return true;
}

void evidence_store_discard(struct evidence_store *store)
{
    folder_discard(&store->folder);
    store->bytes -= store->file_bytes;
    store->file_bytes = 0;
}
