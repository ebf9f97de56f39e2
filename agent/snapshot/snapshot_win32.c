/* There is no fork, so the work is done in the host while that is held still. What it sends is
 * kept in the agent's memory and read afterwards: no client has a say in the pause.
 */
#include "agent/snapshot/snapshot.h"

#include <string.h>

#include "agent/process/stop_world_win32.h"
#include "agent/runtime/guard_win32.h"
#include "agent/runtime/memory.h"
#include "agent/snapshot/faults.h"
#include "agent/snapshot/hugetlb.h"
#include "agent/snapshot/unforked.h"
#include "common/os/limit.h"
#include "common/os/restore.h"
#include "common/os/system.h"
#include "common/os/usage.h"

enum {
    FORCED_LIMIT_MS = 10 * 60 * 1000,
    NO_DESCRIPTOR = -1
};

struct frame {
    struct frame *next;
    struct frame_header header;
    char data[];
};

struct launch {
    snapshot_work *work;
    void *context;
};

/* There is one snapshot at a time. */
static struct {
    struct frame *first;
    struct frame *last;
    uint64_t bytes;
    uint64_t max_bytes;
} queue;

static void drop_first(void)
{
    struct frame *frame = queue.first;
    queue.first = frame->next;
    memory_free(frame);
}

static void drop_all(void)
{
    while (queue.first != NULL) {
        drop_first();
    }
    queue.last = NULL;
    queue.bytes = 0;
}

_Noreturn static void give_up_for_room(void)
{
    struct error cause;
    error_set(&cause, ERROR_NO_MEMORY,
              "the dump was given up at %s, since it must fit into memory while the process stands",
              units_bytes(queue.bytes).text);
    error_hint(&cause, "leave out --contents, or let it take all that is free with --force");
    guard_give_up(&cause);
}

void channel_write(int fd, const struct frame_header *header, const void *data)
{
    (void)fd;
    stop_world_check();
    /* Nobody reads before the end. */
    if (header->kind == FRAME_PROGRESS) {
        return;
    }
    queue.bytes += sizeof(struct frame) + header->size;
    memory_use_scratch(false);
    struct frame *frame =
        queue.bytes <= queue.max_bytes ? memory_alloc(sizeof *frame + header->size) : NULL;
    memory_use_scratch(true);
    if (frame == NULL) {
        give_up_for_room();
    }
    *(queue.last != NULL ? &queue.last->next : &queue.first) = frame;
    queue.last = frame;
    frame->header = *header;
    if (header->size > 0) {
        memcpy(frame->data, data, header->size);
    }
}

enum frame_status channel_read(int fd, struct frame_reader *reader)
{
    (void)fd;
    if (queue.first == NULL) {
        return FRAME_CLOSED;
    }
    reader->header = queue.first->header;
    reader->payload.size = 0;
    buffer_append(&reader->payload, queue.first->data, reader->header.size);
    drop_first();
    return reader->payload.failed ? FRAME_CLOSED : FRAME_READY;
}

void channel_await(int fd, unsigned timeout_ms)
{
    (void)fd;
    system_sleep_ms(timeout_ms);
}

static bool work_while_stopped(void *context, struct error *err)
{
    const struct launch *launch = context;
    struct host_threads threads = {0};
    struct image image = {0};
    memory_use_scratch(true);
    channel_open(0);
    return threads_read(&threads, err) && image_read(&image, &threads, err) &&
           launch->work(&image, launch->context, err);
}

/* Every private page is read, which brings it into the working set. The index comes on top. */
static bool admit(uint64_t room_bytes, struct error *err)
{
    struct maps maps = {0};
    struct usage usage;
    bool ok = maps_read(&maps, NULL, "maps", err) && usage_read(&usage, err);
    uint64_t read_bytes = 0;
    for (size_t i = 0; i < maps.list.count; i++) {
        const struct mapping *mapping = &maps.list.items[i];
        read_bytes +=
            mapping->readable && mapping_is_anonymous(mapping) ? mapping->end - mapping->start : 0;
    }
    maps_free(&maps);
    uint64_t needed = ok ? read_bytes - min_u64(usage.rss_bytes, read_bytes) + read_bytes / 4 : 0;
    if (needed > room_bytes) {
        error_set(err, ERROR_NO_MEMORY, "reading the heap needs about %s, and only %s is left",
                  units_bytes(needed).text, units_bytes(room_bytes).text);
        return error_hint(err, "free some memory, or accept the risk of paging with --force");
    }
    return ok;
}

bool snapshot_start(struct snapshot *snapshot, const struct allocator *allocator, bool force,
                    snapshot_work *work, void *context, struct error *err)
{
    (void)allocator;
    *snapshot = (struct snapshot){.fd = NO_DESCRIPTOR};
    uint64_t room_bytes = limit_read().room_bytes;
    if (!force && !admit(room_bytes, err)) {
        return false;
    }
    queue.max_bytes = force ? room_bytes : room_bytes / 2;
    bool ok =
        stop_world_run(work_while_stopped, &(struct launch){work, context},
                       force ? FORCED_LIMIT_MS : STOP_WORLD_LIMIT_MS, &snapshot->pause_ms, err);
    memory_use_scratch(false);
    memory_drop_scratch();
    if (!ok) {
        drop_all();
    }
    snapshot->pid = ok ? system_process_id() : 0;
    return ok;
}

/* It has taken all the memory that it will. */
bool snapshot_check_room(const struct snapshot *snapshot, struct error *err)
{
    (void)snapshot;
    (void)err;
    return true;
}

void snapshot_kill(const struct snapshot *snapshot)
{
    (void)snapshot;
    drop_all();
}

bool snapshot_end(struct snapshot *snapshot, struct error *err)
{
    bool was_read = queue.first == NULL;
    drop_all();
    snapshot->pid = 0;
    return was_read || error_set(err, ERROR_FAILED, "the command was cancelled");
}

/* Without a fork, the host's page tables stay as they were. */
bool restore_step(void)
{
    return false;
}

struct restoration restore_get_outcome(void)
{
    return (struct restoration){0};
}

void restore_abandon(void)
{
}

void restore_forget(void)
{
}

/* The host's own pages cannot be replaced, so one that cannot be read fails the command. */
uint64_t faults_blanked_pages(void)
{
    return 0;
}

uint64_t hugetlb_lost_bytes(void)
{
    return 0;
}

/* No memory is missing from the host itself. */
bool unforked_add_root(struct image *image, struct block_index *index, root_list *roots,
                       struct error *err)
{
    (void)image;
    (void)index;
    (void)roots;
    (void)err;
    return true;
}
