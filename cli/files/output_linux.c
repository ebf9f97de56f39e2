#include "cli/files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cli/files/gzip.h"
#include "common/array.h"
#include "common/buffer.h"
#include "common/os/system.h"
#include "common/text.h"

/* Where a file without a name is not to be had. One output is open at a time. */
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

bool output_has_ending(const char *path, const char *ending)
{
    return strlen(path) >= strlen(ending) &&
           strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}

static bool expand(struct output *output, const char *pattern, pid_t pid, struct error *err)
{
    struct buffer path = {0};
    for (const char *at = pattern; *at != '\0'; at++) {
        char stamp[32];
        time_t now = time(NULL);
        if (text_starts_with(at, "%p")) {
            buffer_printf(&path, "%d", pid);
            at++;
        } else if (text_starts_with(at, "%t")) {
            buffer_append(&path, stamp,
                          strftime(stamp, sizeof stamp, "%Y-%m-%d_%H-%M-%S",
                                   localtime_r(&now, &(struct tm){0})));
            at++;
        } else {
            buffer_append(&path, at, 1);
            at += text_starts_with(at, "%%") ? 1 : 0;
        }
    }
    bool fits = !path.failed && path.size > 0 && path.size < sizeof output->path;
    snprintf(output->path, sizeof output->path, "%s", buffer_text(&path));
    buffer_free(&path);
    return fits || error_set(err, ERROR_USAGE, "the file's name is empty or too long");
}

static bool already_exists(const struct output *output, struct error *err)
{
    error_set(err, ERROR_IO, "%s already exists", output->path);
    return error_hint(err, "choose another name, or add --overwrite");
}

static bool cannot_write(const struct output *output, struct error *err)
{
    bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    error_errno(err, ERROR_IO, "cannot write %s",
                strcmp(output->path, "-") == 0 ? "to standard output" : output->path);
    return full &&
           error_hint(err,
                      "make room or choose another disk; a name that ends in .gz needs far less");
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
    if (!output->overwrite && lstat(output->path, &file) == 0) {
        return already_exists(output, err);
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

static bool write_plain(void *context, const void *data, size_t size, struct error *err)
{
    struct output *output = context;
    write_behind(output);
    output->bytes += size;
    return system_write_all(output->fd, data, size) || cannot_write(output, err);
}

static bool skip_plain(void *context, uint64_t size, struct error *err)
{
    struct output *output = context;
    output->bytes += size;
    return lseek(output->fd, (off_t)size, SEEK_CUR) >= 0 || cannot_write(output, err);
}

bool output_open(struct output *output, const char *pattern, pid_t pid, bool overwrite,
                 struct error *err)
{
    *output = (struct output){.fd = -1, .overwrite = overwrite};
    if (!expand(output, pattern, pid, err)) {
        return false;
    }
    if (strcmp(output->path, "-") == 0) {
        output->is_stream = true;
        output->fd = dup(STDOUT_FILENO);
        return output->fd >= 0 || cannot_write(output, err);
    }
    if (!create(output, err)) {
        return false;
    }
    if (output_has_ending(output->path, ".gz")) {
        output->gzip = gzip_new((struct sink){.write = write_plain, .context = output},
                                !output_has_ending(output->path, ".pb.gz"));
        if (output->gzip == NULL) {
            output_close(output);
            return error_no_memory(err);
        }
    }
    return true;
}

struct sink output_sink(struct output *output)
{
    return output->gzip != NULL
               ? gzip_sink(output->gzip)
               : (struct sink){write_plain, output->is_stream ? NULL : skip_plain, output};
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
    /* A network file system reports a full disk only now. */
    if (fsync(output->fd) != 0) {
        return false;
    }
    if (!output->overwrite && access(output->path, F_OK) == 0) {
        errno = EEXIST;
        return false;
    }
    return rename(partial_path, output->path) == 0;
}

bool output_commit(struct output *output, struct error *err)
{
    if (output->gzip != NULL && !gzip_finish(output->gzip, err)) {
        return false;
    }
    if (output->is_stream ||
        (ftruncate(output->fd, (off_t)output->bytes) == 0 && give_name(output))) {
        return true;
    }
    return errno == EEXIST ? already_exists(output, err) : cannot_write(output, err);
}

void output_close(struct output *output)
{
    gzip_free(output->gzip);
    output->gzip = NULL;
    close(output->fd);
    output->fd = -1;
    remove_partial();
}
