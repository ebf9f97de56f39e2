#include "cli/files/store.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/files/streams.h"
#include "cli/files/temporary_linux.h"
#include "cli/memory/guard.h"
#include "common/array.h"
#include "common/os/system.h"
#include "common/units.h"

/* The output has this temporary name where O_TMPFILE is not supported, and just before it replaces
 * another file. One output is open at a time. */
static char partial_path[PATH_MAX + 32];

static void remove_partial(void)
{
    if (partial_path[0] != '\0') {
        unlink(partial_path);
    }
    partial_path[0] = '\0';
}

static void on_fatal_signal(int signal)
{
    remove_partial();
    raise(signal);
}

static bool cannot_write(const struct output *output, struct error *err)
{
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    error_errno(err, ERROR_IO, "cannot write %s",
                strcmp(output->path, "-") == 0 ? "to standard output" : output->path);
    return full && store_hint_at_room(err);
}

static void folder_of(const struct output *output, char folder[PATH_MAX])
{
    char copy[PATH_MAX];
    memcpy(copy, output->path, PATH_MAX);
    snprintf(folder, PATH_MAX, "%s", dirname(copy));
}

static void choose_partial_name(const struct output *output)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction before;
        if (sigaction(signals[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL) {
            sigaction(
                signals[i],
                &(struct sigaction){.sa_handler = on_fatal_signal, .sa_flags = (int)SA_RESETHAND},
                NULL);
        }
    }
    char folder[PATH_MAX];
    folder_of(output, folder);
    snprintf(partial_path, sizeof partial_path, "%s/.hpcmd-%d-%x.partial", folder, getpid(),
             (unsigned)clock_now_ns());
}

static bool create(struct output *output, struct error *err)
{
    struct stat file;
    bool exists = stat(output->path, &file) == 0;
    if (!exists && errno == ENAMETOOLONG) {
        return cannot_write(output, err);
    }
    if (exists && (S_ISCHR(file.st_mode) || S_ISFIFO(file.st_mode) || S_ISDIR(file.st_mode))) {
        output->is_stream = true;
        output->fd = open(output->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return output->fd >= 0 || cannot_write(output, err);
    }
    if (exists && !S_ISREG(file.st_mode)) {
        return error_set(err, ERROR_IO, "cannot write %s: it is a %s", output->path,
                         S_ISSOCK(file.st_mode) ? "socket" : "block device");
    }
    if (!output->overwrite && lstat(output->path, &file) == 0) {
        return store_already_exists(output, err);
    }
    /* A file without a name vanishes however we end, even by SIGKILL. */
    char folder[PATH_MAX];
    folder_of(output, folder);
    output->fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    output->is_unnamed = output->fd >= 0;
    if (output->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) {
        choose_partial_name(output);
        output->fd = open(partial_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    return output->fd >= 0 || cannot_write(output, err);
}

/* Lets the disk work while the rest is produced, so that the final fsync() has little left to do,
 * and keeps a large file from filling the page cache. Both calls are only advice. */
static void write_behind(struct output *output)
{
    const off_t step = 16 << 20;
    if (output->is_stream || (off_t)output->bytes - output->flushed_bytes < step) {
        return;
    }
    sync_file_range(output->fd, output->flushed_bytes, 0, SYNC_FILE_RANGE_WRITE);
    if (output->flushed_bytes > 0) {
        posix_fadvise(output->fd, 0, output->flushed_bytes, POSIX_FADV_DONTNEED);
    }
    output->flushed_bytes = (off_t)output->bytes;
}

/* The pages of a file on tmpfs count against our memory limit, and cannot be dropped. */
static bool check_room(struct output *output, size_t size, struct error *err)
{
    output->unchecked_bytes += size;
    if (!output->is_in_memory || output->unchecked_bytes < MIB) {
        return true;
    }
    output->unchecked_bytes = 0;
    if (memory_room() >= size + MIB) {
        return true;
    }
    /* A file that the shell has opened for us would keep that memory after we have gone. */
    bool is_undone = ftruncate(output->fd, output->first_size) == 0 &&
                     lseek(output->fd, output->first_size, SEEK_SET) >= 0;
    error_set(
        err, ERROR_NO_MEMORY,
        "%.300s is kept in memory (tmpfs), and the memory limit leaves no room for more than %s%s",
        strcmp(output->path, "-") == 0 ? "standard output" : output->path,
        units_bytes(output->bytes).text, is_undone ? "" : "; remove the file");
    return error_hint(err, "write to a disk or a pipe; a name that ends in .gz needs far less");
}

bool store_write(void *context, const void *data, size_t size, struct error *err)
{
    struct output *output = context;
    if (!check_room(output, size, err)) {
        return false;
    }
    write_behind(output);
    output->bytes += size;
    return system_write_all(output->fd, data, size) || cannot_write(output, err);
}

bool store_skip(void *context, uint64_t size, struct error *err)
{
    struct output *output = context;
    output->bytes += size;
    return lseek(output->fd, (off_t)size, SEEK_CUR) >= 0 || cannot_write(output, err);
}

bool store_open(struct output *output, struct error *err)
{
    int standard = streams_find_standard(output->path);
    if (standard >= 0) {
        output->is_stream = true;
        output->fd = dup(standard);
        if (output->fd < 0) {
            return cannot_write(output, err);
        }
    } else if (!create(output, err)) {
        return false;
    }
    struct stat file;
    if (fstat(output->fd, &file) == 0 && S_ISREG(file.st_mode)) {
        output->is_in_memory = temporary_measure_space(output->fd).is_in_memory;
        output->first_size = file.st_size;
    }
    return true;
}

bool output_share(struct output *output, struct error *err)
{
    return output->is_stream || fchmod(output->fd, 0644) == 0 || cannot_write(output, err);
}

static bool link_unnamed(const struct output *output, const char *path)
{
    char source[48];
    snprintf(source, sizeof source, "/proc/self/fd/%d", output->fd);
    return linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

static bool give_name(struct output *output)
{
    if (output->is_unnamed && !output->overwrite) {
        return link_unnamed(output, output->path);
    }
    if (output->is_unnamed) {
        choose_partial_name(output);
        return link_unnamed(output, partial_path) && rename(partial_path, output->path) == 0;
    }
    if (!output->overwrite && access(output->path, F_OK) == 0) {
        errno = EEXIST;
        return false;
    }
    return rename(partial_path, output->path) == 0;
}

bool store_commit(struct output *output, struct error *err)
{
    /* Without the fsync(), a crash could leave the name on a file with holes. A network file system
     * also reports a full disk only now. */
    if (ftruncate(output->fd, (off_t)output->bytes) == 0 && fsync(output->fd) == 0 &&
        give_name(output)) {
        return true;
    }
    return errno == EEXIST ? store_already_exists(output, err) : cannot_write(output, err);
}

void store_close(struct output *output)
{
    close(output->fd);
    output->fd = -1;
    remove_partial();
}
