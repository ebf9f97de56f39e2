#include "cli/files/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>

#include "cli/files/path_win32.h"
#include "common/array.h"
#include "common/os/text_win32.h"

enum {
    CONSOLE_PIECE_CHARS = 8192
};

/* The C runtime's own parser, which no header declares. */
int __wgetmainargs(int *count, wchar_t ***words, wchar_t ***environment, int expand, int *mode);

/* The arguments of main() are in a code page, which has lost most characters. */
char **streams_arguments(int *count, char **arguments)
{
    wchar_t **words = NULL;
    wchar_t **environment = NULL;
    if (__wgetmainargs(count, &words, &environment, 0, &(int){0}) < 0) {
        return NULL;
    }
    static char **kept;
    kept = memory_alloc(((size_t)*count + 1) * sizeof *arguments);
    for (int i = 0; kept != NULL && i < *count; i++) {
        kept[i] = text_from_wide(words[i]);
        if (kept[i] == NULL) {
            return NULL;
        }
    }
    return kept;
}

void streams_prepare(void)
{
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    SetErrorMode(SEM_FAILCRITICALERRORS);
}

static HANDLE handle_of(FILE *stream)
{
    return _fileno(stream) >= 0 ? (HANDLE)_get_osfhandle(_fileno(stream)) : INVALID_HANDLE_VALUE;
}

/* isatty() would say so of NUL too. */
bool streams_is_terminal(FILE *stream)
{
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode);
}

/* A console would read bytes in its code page, which it shares with other programs. */
void streams_put(const char *text, FILE *stream)
{
    wchar_t *wide = streams_is_terminal(stream) ? text_to_wide(text) : NULL;
    if (wide == NULL) {
        fputs(text, stream);
        return;
    }
    fflush(stream);
    size_t length = wcslen(wide);
    DWORD written = 1;
    for (size_t at = 0; at < length && written > 0; at += written) {
        DWORD piece = (DWORD)min_u64(length - at, CONSOLE_PIECE_CHARS);
        piece += IS_HIGH_SURROGATE(wide[at + piece - 1]) ? 1 : 0;
        if (!WriteConsoleW(handle_of(stream), wide + at, piece, &written, NULL)) {
            break;
        }
    }
    memory_free(wide);
}

int streams_open_to_read(const char *path)
{
    wchar_t *name = path_resolve(path);
    int fd = name != NULL ? _wopen(name, _O_RDONLY | _O_BINARY | _O_NOINHERIT) : -1;
    int cause = name != NULL ? errno : ENOENT;
    memory_free(name);
    errno = cause;
    return fd;
}

static DWORD attributes_of(const char *path)
{
    wchar_t *name = path_resolve(path);
    DWORD attributes =
        name != NULL && !path_is_device(name) ? GetFileAttributesW(name) : INVALID_FILE_ATTRIBUTES;
    memory_free(name);
    return attributes;
}

int streams_find_standard(const char *path)
{
    return strcmp(path, "-") == 0 ? 1 : -1;
}

bool streams_is_regular_file(const char *path)
{
    DWORD attributes = attributes_of(path);
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0;
}

bool streams_list_folder(const char *path, void (*visit)(void *context, const char *name),
                         void *context)
{
    DWORD attributes = attributes_of(path);
    if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0) {
        return false;
    }
    char pattern[PATH_MAX + 2];
    snprintf(pattern, sizeof pattern, "%s\\*", path);
    wchar_t *wide = path_resolve(pattern);
    WIN32_FIND_DATAW entry;
    HANDLE search = wide != NULL ? FindFirstFileW(wide, &entry) : INVALID_HANDLE_VALUE;
    memory_free(wide);
    if (search == INVALID_HANDLE_VALUE) {
        return false;
    }
    do {
        char name[3 * MAX_PATH] = "";
        WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, name, sizeof name, NULL, NULL);
        visit(context, name);
    } while (FindNextFileW(search, &entry));
    FindClose(search);
    return true;
}
