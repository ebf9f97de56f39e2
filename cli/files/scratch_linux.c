#include "cli/files/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cli/memory/guard.h"
#include "common/array.h"
#include "common/os/system.h"
#include "common/units.h"

#define CHECK_BYTES MIB

enum {
    READ_BYTES = 256 * 1024
};

static int create_in(const char *folder)
{
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) {
        return fd;
    }
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/.hpcmd-XXXXXX", folder);
    fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(path);
    }
    return fd;
}

bool scratch_open(struct scratch *scratch, const struct output *beside, uint64_t expected_bytes,
                  struct error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", beside->path);
    const char *folder = beside->is_stream ? getenv("TMPDIR") : dirname(path);
    folder = folder != NULL && folder[0] != '\0' ? folder : "/tmp";
    *scratch = (struct scratch){.fd = create_in(folder)};
    if (scratch->fd < 0) {
        return error_errno(err, ERROR_IO, "cannot make a temporary file in %.300s", folder);
    }
    struct statfs system;
    if (fstatfs(scratch->fd, &system) != 0) {
        return true;
    }
    scratch->is_in_memory = system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
    /* Some file systems tell no size. Half is left to the output. */
    uint64_t room =
        system.f_blocks > 0 ? system.f_bavail * (uint64_t)system.f_bsize : FIGURE_UNKNOWN;
    if (expected_bytes <= min_u64(room, scratch->is_in_memory ? memory_room() : room) / 2) {
        return true;
    }
    scratch_close(scratch);
    return error_set(err, ERROR_IO, "%.300s has no room for a temporary file of about %s", folder,
                     units_bytes(expected_bytes).text);
}

/* The file's pages count against our memory limit. Those on tmpfs cannot be dropped, and the others
 * only once they are on the disk. */
static bool make_room(struct scratch *scratch, struct error *err)
{
    uint64_t room = memory_room();
    if (scratch->is_in_memory) {
        return room >= 2 * CHECK_BYTES ||
               error_set(err, ERROR_NO_MEMORY,
                         "the memory limit leaves no room for a temporary file on tmpfs");
    }
    if (scratch->cached_bytes > room / 4) {
        scratch->cached_bytes = 0;
        if (fdatasync(scratch->fd) != 0) {
            return error_errno(err, ERROR_IO, "cannot write a temporary file");
        }
        posix_fadvise(scratch->fd, 0, 0, POSIX_FADV_DONTNEED);
    }
    return true;
}

static bool write_data(void *context, const void *data, size_t size, struct error *err)
{
    struct scratch *scratch = context;
    bool is_due = scratch->cached_bytes % CHECK_BYTES + size >= CHECK_BYTES;
    scratch->cached_bytes += size;
    if (is_due && !make_room(scratch, err)) {
        return false;
    }
    return system_write_all(scratch->fd, data, size) ||
           error_errno(err, ERROR_IO, "cannot write a temporary file");
}

struct sink scratch_sink(struct scratch *scratch)
{
    return (struct sink){.write = write_data, .context = scratch};
}

bool scratch_replay(const struct scratch *scratch, struct sink sink, struct error *err)
{
    char *piece = memory_alloc(READ_BYTES);
    bool ok = piece != NULL || error_no_memory(err);
    ssize_t size = 0;
    for (off_t at = 0; ok && (size = pread(scratch->fd, piece, READ_BYTES, at)) != 0; at += size) {
        ok = size > 0 ? sink.write(sink.context, piece, (size_t)size, err)
                      : error_errno(err, ERROR_IO, "cannot read a temporary file");
    }
    memory_free(piece);
    return ok;
}

void scratch_close(struct scratch *scratch)
{
    close(scratch->fd);
    scratch->fd = -1;
}
