#include "agent/host/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/os/system.h"
#include "common/text.h"
#include "protocol/commands.h"

struct settings settings;

static bool parse_one(char *item, json_t *values, struct error *err)
{
    const char *name = text_trim(strsep(&item, "="));
    if (name[0] == '\0' && item == NULL) {
        return true;
    }
    const struct option_spec *option = option_find(agent_options, name);
    return option != NULL ? option_parse(option, item != NULL ? text_trim(item) : NULL, values, err)
                          : option_unknown(agent_options, "the agent", name, err);
}

/* A daemon changes its directory, so a relative path is resolved now. */
static bool store_path(const json_t *values, const char *key, char *out, size_t capacity,
                       struct error *err)
{
    if (json_object_get(values, key) == NULL) {
        return true;
    }
    const char *path = json_get_text(values, key);
    char folder[PATH_MAX] = "";
    bool relative = path[0] != '/' && path[0] != '\0' && getcwd(folder, sizeof folder) != NULL;
    if (snprintf(out, capacity, "%s%s%s", relative ? folder : "", relative ? "/" : "", path) >=
        (int)capacity) {
        out[0] = '\0';
        return error_set(err, ERROR_USAGE, "the whole path of option '%s' is longer than %zu bytes",
                         key, capacity - 1);
    }
    return true;
}

bool settings_apply(const char *text, struct error *err)
{
    char *copy = text_copy(text);
    json_t *values = json_object();
    bool ok = (copy != NULL && values != NULL) || error_no_memory(err);
    struct error later;
    for (char *rest = ok ? copy : NULL; rest != NULL;) {
        ok = parse_one(strsep(&rest, ","), values, ok ? err : &later) && ok;
    }
    ok = store_path(values, "socket", settings.socket, sizeof settings.socket, ok ? err : &later) &&
         ok;
    ok = store_path(values, "log", settings.log, sizeof settings.log, ok ? err : &later) && ok;
    if (json_object_get(values, "children") != NULL) {
        settings.children = json_get_flag(values, "children");
    }
    if (json_object_get(values, "profile") != NULL) {
        settings.profile = settings.profile_is_due = true;
        settings.profile_interval = json_get_figure(values, "profile");
    }
    json_decref(values);
    memory_free(copy);
    return ok;
}

bool settings_expand(const char *pattern, char *out, size_t capacity)
{
    size_t used = 0;
    out[0] = '\0';
    for (; *pattern != '\0' && used < capacity; pattern++) {
        bool is_pid = pattern[0] == '%' && pattern[1] == 'p';
        used += (size_t)(is_pid ? snprintf(out + used, capacity - used, "%d", getpid())
                                : snprintf(out + used, capacity - used, "%c", *pattern));
        pattern += is_pid ? 1 : 0;
    }
    return used < capacity;
}

bool settings_write(int fd, const struct buffer *line)
{
    sigset_t set;
    sigset_t before;
    sigfillset(&set);
    pthread_sigmask(SIG_BLOCK, &set, &before);
    bool written = system_write_all(fd, line->data, line->size);
    if (!written && (errno == EPIPE || errno == EFBIG)) {
        sigemptyset(&set);
        sigaddset(&set, errno == EPIPE ? SIGPIPE : SIGXFSZ);
        sigtimedwait(&set, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}

bool settings_log(const char *format, ...)
{
    char path[PATH_MAX];
    if (settings.log[0] == '\0' || !settings_expand(settings.log, path, sizeof path)) {
        return false;
    }
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct buffer line = {0};
    uint64_t now_ms = clock_wall_ms();
    buffer_printf(&line, "%" PRIu64 ".%03" PRIu64 " hpcmd[%d]: ", now_ms / 1000, now_ms % 1000,
                  getpid());
    text_append_printable(&line, message, strlen(message));
    buffer_append(&line, "\n", 1);
    /* Opened for each line, so that it can be rotated and the host never sees a descriptor. */
    int fd = open(
        path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600);
    bool written = fd >= 0 && settings_write(fd, &line);
    if (fd >= 0) {
        close(fd);
    }
    buffer_free(&line);
    return written;
}
