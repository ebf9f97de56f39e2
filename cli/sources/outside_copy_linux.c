#include "cli/sources/outside_copy.h"

#include <string.h>

#include "cli/files/spill_linux.h"
#include "cli/memory/guard.h"
#include "common/os/limit.h"
#include "common/os/proc.h"
#include "common/os/system.h"
#include "common/units.h"

#define RESERVE_BYTES (8 * MIB)
#define GROWTH_BYTES (64 * MIB)
#define COPY_FORCE_HINT                                                                            \
    "--force has the process copy itself, which kills it if its filter kills on clone"

enum {
    LIMIT_MS = 2000,
    PIECE_BYTES = 256 * 1024,
    BATCH_PAGES = 512
};

struct pass {
    struct outside_memory *memory;
    page_store_writer *write;
    uint64_t deadline_ns;
};

/* As fork() does, this passes over a mapping in which the process has written nothing. */
static uint64_t count_private_bytes(const struct mapping *mapping)
{
    uint64_t elsewhere = mapping->swap_bytes + mapping->hugetlb_bytes;
    return mapping->shared || !mapping->readable || mapping->anonymous_bytes + elsewhere == 0
               ? 0
               : mapping->rss_bytes + elsewhere;
}

static uint64_t sum_private_bytes(const struct maps *smaps)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < smaps->list.count; i++) {
        bytes += count_private_bytes(&smaps->list.items[i]);
    }
    return bytes;
}

static bool check_time(const struct pass *pass, struct error *err)
{
    const struct target *target = pass->memory->target;
    if (target->is_abandoned()) {
        return error_set(err, ERROR_FAILED, "the snapshot was cancelled");
    }
    if (clock_now_ns() < pass->deadline_ns) {
        return true;
    }
    error_set(err, ERROR_BUSY,
              "process %d may be killed by its seccomp filter if it copies itself, and for us to "
              "copy its %s would stop it for over %d s",
              target->process.pid, units_bytes(sum_private_bytes(&pass->memory->source.maps)).text,
              LIMIT_MS / 1000);
    return error_hint(err, "run hpcmd as root outside the container; or " COPY_FORCE_HINT);
}

/* A page that cannot be read is left out, and fails again when the engine asks for it. */
static bool copy_run(struct pass *pass, uint64_t start, uint64_t end, struct error *err)
{
    static char piece[PIECE_BYTES];
    struct source *source = &pass->memory->source;
    while (start < end) {
        size_t size = source->read(source, start, piece, min_u64(end - start, sizeof piece));
        uint64_t start_ns = clock_now_ns();
        if (!pass->write(&pass->memory->store, start, piece, size, err)) {
            return false;
        }
        /* The time to write the draft does not count, since the pause will not write to the
         * disk. */
        pass->deadline_ns += pass->write == page_store_draft ? clock_now_ns() - start_ns : 0;
        start += max_u64(size, system_page_size());
    }
    return true;
}

static bool copy_mapping(struct pass *pass, const struct mapping *mapping, struct error *err)
{
    struct source *source = &pass->memory->source;
    uint64_t page = system_page_size();
    for (uint64_t at = mapping->start; at < mapping->end; at += BATCH_PAGES * page) {
        unsigned char filled[BATCH_PAGES];
        size_t count = min_u64((mapping->end - at) / page, BATCH_PAGES);
        source->find_filled(source, at, count, filled);
        for (size_t first = 0, last = 0; first < count; first = last + 1) {
            const unsigned char *gap = memchr(filled + first, 0, count - first);
            last = gap != NULL ? (size_t)(gap - filled) : count;
            if (!copy_run(pass, at + first * page, at + last * page, err)) {
                return false;
            }
        }
        if (!check_time(pass, err)) {
            return false;
        }
    }
    return true;
}

static bool copy_all(struct outside_memory *memory, page_store_writer *write, struct error *err)
{
    struct pass pass = {memory, write, clock_after_ms(LIMIT_MS)};
    struct maps *smaps = &memory->source.maps;
    page_store_rewind(&memory->store);
    bool ok = maps_read(smaps, memory->target->folder, "smaps", err);
    for (size_t i = 0; ok && i < smaps->list.count; i++) {
        const struct mapping *mapping = &smaps->list.items[i];
        ok = count_private_bytes(mapping) == 0 || copy_mapping(&pass, mapping, err);
    }
    return ok;
}

/* From another container we see neither the process's cgroup nor those above ours, and one of these
 * may limit both: a pod's limit is the sum of its containers'. */
static uint64_t read_hidden_room(const struct target *target)
{
    struct memory_limit limit;
    return limit_read_hidden(target->folder, &limit) ? limit.room_bytes : FIGURE_UNKNOWN;
}

uint64_t outside_copy_read_room(const struct outside_memory *memory)
{
    uint64_t room = read_hidden_room(memory->target);
    return room - min_u64(memory->store.used_bytes, room);
}

bool outside_copy_prepare(struct outside_memory *memory, struct error *err)
{
    uint64_t bytes = sum_private_bytes(memory->smaps);
    uint64_t room = min_u64(memory_room(), read_hidden_room(memory->target));
    /* The rest is for the engine, and for the process to grow in. */
    uint64_t usable = room - min_u64(max_u64(room / 2, RESERVE_BYTES), room);
    bool fits = usable >= bytes + RESERVE_BYTES;
    int file = fits || usable < RESERVE_BYTES ? -1 : spill_open_file(bytes);
    if (!fits && file < 0) {
        error_set(err, ERROR_NO_MEMORY,
                  "process %d may be killed by its seccomp filter if it copies itself, and we have "
                  "room for its %s neither in memory (%s are left) nor on a disk",
                  memory->target->process.pid, units_bytes(bytes).text, units_bytes(room).text);
        return error_hint(err, "set TMPDIR to a folder on a large disk; or " COPY_FORCE_HINT);
    }
    /* This first pass spares the pause our own page faults, and shows how long it would take. */
    return page_store_open(&memory->store, min_u64(usable, 2 * bytes + GROWTH_BYTES), file, err) &&
           copy_all(memory, fits ? page_store_add : page_store_draft, err);
}

/* Adds up the context switches of the threads that are not stopped, so that a change shows that one
 * has run. The sum is unknown if one is running now. */
static uint64_t count_unstopped_switches(const struct host_threads *threads)
{
    struct buffer status = {0};
    uint64_t switches = 0;
    for (size_t i = 0; switches != FIGURE_UNKNOWN && i < threads->list.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        if (thread->stopped || thread->is_gone ||
            !proc_read(&status, "/proc/%d/task/%d/status", threads->proc_pid, thread->proc_tid)) {
            continue;
        }
        const char *state = proc_field(status.data, "State");
        if (state == NULL || state[0] == 'R') {
            switches = FIGURE_UNKNOWN;
        } else {
            switches += 1 + proc_number(status.data, "voluntary_ctxt_switches") +
                        proc_number(status.data, "nonvoluntary_ctxt_switches");
        }
    }
    buffer_free(&status);
    return switches;
}

enum copy_outcome outside_copy_take(struct outside_memory *memory, struct error *err)
{
    uint64_t switches = count_unstopped_switches(&memory->source.threads);
    if (switches == FIGURE_UNKNOWN) {
        return COPY_TORN;
    }
    if (!copy_all(memory, page_store_add, err)) {
        return COPY_FAILED;
    }
    return count_unstopped_switches(&memory->source.threads) == switches ? COPY_TAKEN : COPY_TORN;
}
