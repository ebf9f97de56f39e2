#include "agent/runtime/settings.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/runtime/files.h"
#include "agent/runtime/folder.h"
#include "common/memory.h"
#include "common/os/system.h"
#include "common/text.h"
#include "protocol/commands.h"

struct settings settings = {.dump_keep = 5, .dump_max_bytes = 2 * GIB};
bool (*settings_open_socket)(struct error *err);
_Atomic bool settings_socket_is_open;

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

static bool store_path(const json_t *values, const char *key, char *out, size_t capacity,
                       struct error *err)
{
    if (json_object_get(values, key) == NULL) {
        return true;
    }
    const char *path = json_get_text(values, key);
    path = text_same_name(path, "off") || strcmp(path, "0") == 0 ? "" : path;
    if (!files_resolve(path, out, capacity)) {
        out[0] = '\0';
        return error_set(err, ERROR_USAGE, "the whole path of option '%s' is longer than %zu bytes",
                         key, capacity - 1);
    }
    return true;
}

static void store_number(const json_t *values, const char *key, uint64_t *out)
{
    /* "off" reads as 0. */
    if (json_object_get(values, key) != NULL) {
        *out = (uint64_t)json_integer_value(json_object_get(values, key));
    }
}

static void store_numbers(const json_t *values)
{
    store_number(values, "timeline", &settings.timeline_ms);
    store_number(values, "trim_interval", &settings.trim_interval_ms);
    store_number(values, "dump_at", &settings.dump_at_bytes);
    store_number(values, "dump_keep", &settings.dump_keep);
    store_number(values, "dump_max", &settings.dump_max_bytes);
    store_number(values, "profile", &settings.profile_interval);
    if (json_object_get(values, "dump_at") != NULL) {
        settings.dump_at_percent = strtoul(json_get_text(values, "dump_at"), NULL, 10);
    }
    if (json_object_get(values, "children") != NULL) {
        settings.children = json_get_flag(values, "children");
    }
    if (json_object_get(values, "profile") != NULL) {
        settings.profile = settings.profile_is_due =
            json_is_integer(json_object_get(values, "profile"));
    }
}

static bool dumps(void)
{
    return settings.dump_at_bytes != 0 || settings.dump_at_percent != 0;
}

bool settings_change(const json_t *values, struct error *err)
{
    struct error later;
    store_numbers(values);
    bool ok = store_path(values, "socket", settings.socket, sizeof settings.socket, err);
    ok = store_path(values, "log", settings.log, sizeof settings.log, ok ? err : &later) && ok;
    ok = store_path(values, "dump_dir", settings.dump_dir, sizeof settings.dump_dir,
                    ok ? err : &later) &&
         ok;
    /* The folder is checked now, so that a bad one shows before any evidence is due. */
    bool needs_folder =
        (json_object_get(values, "dump_dir") != NULL && settings.dump_dir[0] != '\0') ||
        (json_object_get(values, "dump_at") != NULL && dumps());
    return ok && (!needs_folder || folder_check(settings_dump_dir(), err));
}

bool settings_have_job(void)
{
    return settings.timeline_ms != 0 || settings.trim_interval_ms != 0 || dumps();
}

uint64_t settings_dump_threshold(uint64_t limit_bytes)
{
    if (settings.dump_at_percent != 0 && limit_bytes != FIGURE_UNKNOWN) {
        return limit_bytes / 100 * settings.dump_at_percent +
               limit_bytes % 100 * settings.dump_at_percent / 100;
    }
    return settings.dump_at_bytes != 0 ? settings.dump_at_bytes : FIGURE_UNKNOWN;
}

const char *settings_dump_dir(void)
{
    return settings.dump_dir[0] != '\0' ? settings.dump_dir : folder_default();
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
    ok = settings_change(values, ok ? err : &later) && ok;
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
        used += (size_t)(is_pid ? snprintf(out + used, capacity - used, "%d", system_process_id())
                                : snprintf(out + used, capacity - used, "%c", *pattern));
        pattern += is_pid ? 1 : 0;
    }
    return used < capacity;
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
                  system_process_id());
    text_append_printable(&line, message, strlen(message));
    buffer_append(&line, "\n", 1);
    bool written = files_append(path, &line);
    buffer_free(&line);
    return written;
}
