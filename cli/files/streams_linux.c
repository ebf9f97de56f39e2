#include "cli/files/streams.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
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
