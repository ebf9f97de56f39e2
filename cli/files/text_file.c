#include "cli/files/text_file.h"

#include <string.h>

#include "cli/files/streams.h"
#include "common/units.h"

FILE *text_file_open(const char *path)
{
    int fd = streams_open_to_read(path);
    return fd >= 0 ? fdopen(fd, "rb") : NULL;
}

bool text_file_read(FILE *file, const char *path, size_t max_bytes, const char *what,
                    struct buffer *text, struct error *err)
{
    if (file == NULL) {
        return error_errno(err, ERROR_USAGE, "cannot read %s", path);
    }
    char *room = buffer_reserve(text, max_bytes + 1);
    if (room == NULL) {
        fclose(file);
        return error_no_memory(err);
    }
    buffer_commit(text, fread(room, 1, max_bytes + 1, file));
    bool ok = !ferror(file) || error_errno(err, ERROR_USAGE, "cannot read %s", path);
    fclose(file);
    if (ok && text->size > max_bytes) {
        return error_set(err, ERROR_USAGE, "%s is larger than %s, the limit for %s", path,
                         units_bytes(max_bytes).text, what);
    }
    if (ok && strlen(buffer_text(text)) != text->size) {
        error_set(err, ERROR_USAGE, "%s has NUL bytes, so it is UTF-16 or not text", path);
        return error_hint(err, "save it as UTF-8");
    }
    return ok;
}
