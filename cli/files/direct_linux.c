/* Only whole, aligned parts go to the disk directly, through a descriptor of their own. All else
 * goes through the page cache: a file's start, what lies around its holes, its end, and any part
 * whose direct write has failed, so that errors are reported in one place.
 */
#include "cli/files/direct.h"

#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cli/files/store.h"
#include "cli/memory/guard.h"
#include "cli/memory/huge_pages.h"
#include "common/array.h"
#include "common/os/system.h"
#include "common/units.h"

enum {
    PARTS = 3,
    PART_BYTES = 4 * 1024 * 1024,
    /* No page and no sector is larger, so none is written in both ways. */
    ALIGNMENT_BYTES = 64 * 1024,
    HUGE_PAGE_BYTES = 2 * 1024 * 1024,
    /* A smaller file is not worth the memory. */
    MIN_FILE_BYTES = 16 * 1024 * 1024,
    MIN_ROOM_BYTES = 256 * 1024 * 1024
};

struct part {
    char *data;
    struct aiocb request;
    bool is_under_way;
};

struct direct {
    struct output *output;
    int fd;
    void *memory;
    struct part parts[PARTS];
    size_t filling;
    size_t filled_bytes;
    bool is_given_up;
};

/* ext4 and XFS keep no data in memory, and lose no compression or checksum through O_DIRECT. */
static bool suits(const struct output *output)
{
    struct statfs system;
    return !output->is_stream && output->gzip == NULL && fstatfs(output->fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC);
}

struct direct *direct_new(struct output *output)
{
    struct direct *direct = suits(output) ? memory_alloc(sizeof *direct) : NULL;
    if (direct != NULL) {
        *direct = (struct direct){.output = output, .fd = -1};
    }
    return direct;
}

static bool prepare(struct direct *direct)
{
    if (memory_room() < MIN_ROOM_BYTES) {
        return false;
    }
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", direct->output->fd);
    direct->fd = open(path, O_WRONLY | O_DIRECT | O_CLOEXEC);
    direct->memory = huge_pages_alloc((size_t)PARTS * PART_BYTES + HUGE_PAGE_BYTES, 1);
    if (direct->fd < 0 || direct->memory == NULL) {
        return false;
    }
    char *first = (char *)direct->memory + -(uintptr_t)direct->memory % HUGE_PAGE_BYTES;
    for (size_t i = 0; i < PARTS; i++) {
        direct->parts[i].data = first + i * PART_BYTES;
    }
    return true;
}

/* False if the part is not on the disk. */
static bool await(struct part *part)
{
    if (!part->is_under_way) {
        return true;
    }
    while (aio_error(&part->request) == EINPROGRESS) {
        aio_suspend((const struct aiocb *const[]){&part->request}, 1, NULL);
    }
    part->is_under_way = false;
    return aio_return(&part->request) == PART_BYTES;
}

static bool seek(struct output *output, uint64_t offset, struct error *err)
{
    /* This moves by a distance, which may wrap around. */
    return store_skip(output, offset - output->bytes, err);
}

static bool settle(struct direct *direct, struct part *part, struct error *err)
{
    if (await(part)) {
        return true;
    }
    direct->is_given_up = true;
    struct output *output = direct->output;
    uint64_t end = output->bytes;
    return seek(output, (uint64_t)part->request.aio_offset, err) &&
           store_write(output, part->data, PART_BYTES, err) && seek(output, end, err);
}

static bool write_filled(struct direct *direct, struct error *err)
{
    size_t size = direct->filled_bytes;
    direct->filled_bytes = 0;
    return size == 0 || store_write(direct->output, direct->parts[direct->filling].data, size, err);
}

static bool submit(struct direct *direct, struct error *err)
{
    struct part *part = &direct->parts[direct->filling];
    part->request = (struct aiocb){.aio_fildes = direct->fd,
                                   .aio_offset = (off_t)direct->output->bytes,
                                   .aio_buf = part->data,
                                   .aio_nbytes = PART_BYTES,
                                   .aio_sigevent.sigev_notify = SIGEV_NONE};
    if (aio_write(&part->request) != 0) {
        direct->is_given_up = true;
        return write_filled(direct, err);
    }
    part->is_under_way = true;
    direct->filled_bytes = 0;
    direct->filling = (direct->filling + 1) % PARTS;
    return store_skip(direct->output, PART_BYTES, err) &&
           settle(direct, &direct->parts[direct->filling], err);
}

/* Returns how many of the next bytes must go through the page cache. */
static uint64_t count_buffered_bytes(struct direct *direct)
{
    uint64_t offset = direct->output->bytes;
    uint64_t start = align_up(max_u64(offset, MIN_FILE_BYTES), ALIGNMENT_BYTES);
    if (start == offset && direct->memory == NULL && !direct->is_given_up) {
        direct->is_given_up = !prepare(direct);
    }
    return direct->is_given_up ? UINT64_MAX : start - offset;
}

static bool write_data(void *context, const void *data, size_t size, struct error *err)
{
    struct direct *direct = context;
    for (size_t done = 0, piece = 0; done < size; done += piece) {
        const char *rest = (const char *)data + done;
        piece = min_u64(size - done, count_buffered_bytes(direct));
        if (piece > 0) {
            if (!store_write(direct->output, rest, piece, err)) {
                return false;
            }
            continue;
        }
        piece = min_u64(size - done, PART_BYTES - direct->filled_bytes);
        memcpy(direct->parts[direct->filling].data + direct->filled_bytes, rest, piece);
        direct->filled_bytes += piece;
        if (direct->filled_bytes == PART_BYTES && !submit(direct, err)) {
            return false;
        }
    }
    return true;
}

static bool skip(void *context, uint64_t size, struct error *err)
{
    struct direct *direct = context;
    return write_filled(direct, err) && store_skip(direct->output, size, err);
}

struct sink direct_sink(struct direct *direct)
{
    return (struct sink){write_data, skip, direct};
}

bool direct_finish(struct direct *direct, struct error *err)
{
    for (size_t i = 0; i < PARTS; i++) {
        if (!settle(direct, &direct->parts[i], err)) {
            return false;
        }
    }
    return write_filled(direct, err);
}

void direct_free(struct direct *direct)
{
    if (direct == NULL) {
        return;
    }
    for (size_t i = 0; i < PARTS; i++) {
        await(&direct->parts[i]);
    }
    if (direct->fd >= 0) {
        close(direct->fd);
    }
    memory_free(direct->memory);
    memory_free(direct);
}
