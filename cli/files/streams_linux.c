#include "cli/files/streams.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char **streams_arguments(int *count, char **arguments)
{
    (void)count;
    return arguments;
}

void streams_prepare(void)
{
    /* A socket or a dump must not become descriptor 1. Writing to this one fails, as it should. */
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
    signal(SIGXFSZ, SIG_IGN);
}

bool streams_is_terminal(FILE *stream)
{
    return isatty(fileno(stream));
}

static bool is_open_as(int fd, const struct stat *file)
{
    struct stat opened;
    return fstat(fd, &opened) == 0 && opened.st_dev == file->st_dev &&
           opened.st_ino == file->st_ino;
}

int streams_find_standard(const char *path)
{
    if (strcmp(path, "-") == 0) {
        return STDOUT_FILENO;
    }
    struct stat file;
    if (lstat(path, &file) != 0 || !S_ISLNK(file.st_mode) || stat(path, &file) != 0) {
        return -1;
    }
    if (is_open_as(STDOUT_FILENO, &file)) {
        return STDOUT_FILENO;
    }
    if (is_open_as(STDERR_FILENO, &file)) {
        return STDERR_FILENO;
    }
    /* A link to /dev/null is a place to write to, even if standard input comes from there. */
    return !S_ISCHR(file.st_mode) && is_open_as(STDIN_FILENO, &file) ? STDIN_FILENO : -1;
}

void streams_put(const char *text, FILE *stream)
{
    fputs(text, stream);
}

int streams_open_to_read(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool streams_is_regular_file(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

bool streams_list_folder(const char *path, void (*visit)(void *context, const char *name),
                         void *context)
{
    DIR *entries = opendir(path);
    if (entries == NULL) {
        return false;
    }
    for (const struct dirent *entry = NULL; (entry = readdir(entries)) != NULL;) {
        visit(context, entry->d_name);
    }
    closedir(entries);
    return true;
}
