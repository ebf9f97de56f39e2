/* Finds a unit or a cgroup by what /proc/PID/cgroup says of each process. That needs neither
 * systemd nor a mounted hierarchy, and works alike for both versions of cgroups. systemd gives each
 * unit a cgroup of the unit's name, below those of its slices.
 */
#include <dirent.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "cli/service/members.h"
#include "common/text.h"

enum {
    MAX_DEPTH = 64,
    MAX_UNIT_BYTES = 256
};

/* Returning true skips the process's other hierarchies. */
typedef bool group_visitor(void *context, pid_t pid, const char *group);

/* systemd's own hierarchies come first, since a controller's may end at a slice. */
static void visit_process(pid_t pid, char *text, group_visitor *visit, void *context)
{
    const char *others[32];
    size_t count = 0;
    for (char *line = text_next_line(&text); line != NULL; line = text_next_line(&text)) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line == NULL) {
            continue;
        }
        bool is_of_systemd = controllers[0] == '\0' || strcmp(controllers, "name=systemd") == 0;
        if (is_of_systemd && visit(context, pid, line)) {
            return;
        }
        if (!is_of_systemd && count < COUNT_OF(others)) {
            others[count++] = line;
        }
    }
    for (size_t i = 0; i < count && !visit(context, pid, others[i]); i++) {
    }
}

static bool visit_groups(group_visitor *visit, void *context, struct error *err)
{
    pid_list all = {0};
    struct buffer text = {0};
    bool ok = process_list(&all, err);
    for (size_t i = 0; ok && i < all.count; i++) {
        if (proc_read(&text, "/proc/%d/cgroup", all.items[i]) && text.size > 0) {
            visit_process(all.items[i], text.data, visit, context);
        }
    }
    buffer_free(&text);
    ARRAY_FREE(&all);
    return ok;
}

/* Where a unit's cgroup lies. */
struct place {
    pid_list pids;
    char parent[PATH_MAX]; /* of the first that was found */
    char first[PATH_MAX];
    char rival[PATH_MAX]; /* a unit of the same name under another parent, or "" */
};

struct unit_search {
    char stem[MAX_UNIT_BYTES]; /* ends in '@' for all instances of a template */
    const char *suffix;
    const char *home;       /* "" until it is known; else the parent and a '/' */
    struct place of_system; /* below slices alone */
    struct place nested;    /* a user's or a container's */
    char similar[MAX_UNIT_BYTES];
    bool failed;
};

static void split_unit_name(struct unit_search *search, const char *name)
{
    static const char *const suffixes[] = {".service", ".scope", ".slice",
                                           ".socket",  ".mount", ".swap"};
    size_t length = strlen(name);
    search->suffix = suffixes[0];
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t size = strlen(suffixes[i]);
        if (strlen(name) > size && strcasecmp(name + strlen(name) - size, suffixes[i]) == 0) {
            search->suffix = suffixes[i];
            length = strlen(name) - size;
        }
    }
    snprintf(search->stem, sizeof search->stem, "%.*s", (int)length, name);
}

static bool is_unit(struct unit_search *search, const char *name)
{
    size_t length = strlen(search->stem);
    /* systemd puts a '_' before a name that the kernel might use for a file. */
    name += name[0] == '_' && strncmp(name + 1, search->stem, length) == 0 ? 1 : 0;
    if (strncasecmp(name, search->stem, length) != 0 || !text_ends_with(name, search->suffix)) {
        return false;
    }
    bool is_whole = search->stem[length - 1] == '@' || strcmp(name + length, search->suffix) == 0;
    if (is_whole && text_starts_with(name, search->stem)) {
        return true;
    }
    if (is_whole || name[length] == '@') {
        snprintf(search->similar, sizeof search->similar, "%s", name);
    }
    return false;
}

static bool visit_for_unit(void *context, pid_t pid, const char *group)
{
    struct unit_search *search = context;
    struct place *place = &search->of_system;
    for (const char *at = group; *at == '/';) {
        char name[MAX_UNIT_BYTES];
        int size = (int)strcspn(at + 1, "/");
        int parent_size = (int)(at - group);
        snprintf(name, sizeof name, "%.*s", size, at + 1);
        at += 1 + size;
        if (!is_unit(search, name)) {
            place = text_ends_with(name, ".slice") ? place : &search->nested;
            continue;
        }
        char parent[PATH_MAX];
        snprintf(parent, sizeof parent, "%.*s/", parent_size, group);
        /* While a unit restarts, a container's of the same name must not take its place. */
        if (search->home[0] != '\0' && strcmp(search->home, parent) != 0) {
            continue;
        }
        if (place->pids.count == 0) {
            memcpy(place->parent, parent, sizeof parent);
            snprintf(place->first, sizeof place->first, "%.*s", (int)(at - group), group);
        } else if (strcmp(place->parent, parent) != 0) {
            snprintf(place->rival, sizeof place->rival, "%.*s", (int)(at - group), group);
        }
        search->failed = search->failed || !ARRAY_PUSH(&place->pids, pid);
        return true;
    }
    return false;
}

static bool take_unit(const struct unit_search *search, struct buffer *home, pid_list *pids,
                      struct error *err)
{
    const struct place *place =
        search->of_system.pids.count > 0 ? &search->of_system : &search->nested;
    if (place->pids.count == 0) {
        error_set(err, ERROR_UNREACHABLE, "no process runs in a unit %s%s", search->stem,
                  search->suffix);
        return search->similar[0] != '\0'
                   ? error_hint(err, "did you mean unit:%s?", search->similar)
                   : error_hint(err, "systemd-cgls shows the units that have processes");
    }
    if (place->rival[0] != '\0') {
        error_set(err, ERROR_USAGE, "there are several units of that name, as %.200s and %.200s",
                  place->first, place->rival);
        return error_hint(err, "choose one with cgroup:PATH");
    }
    if (home->size == 0) {
        buffer_printf(home, "%s", place->parent);
    }
    bool ok = !home->failed || error_no_memory(err);
    for (size_t i = 0; ok && i < place->pids.count; i++) {
        ok = ARRAY_PUSH(pids, place->pids.items[i]) || error_no_memory(err);
    }
    return ok;
}

bool members_of_unit(const char *name, struct buffer *home, pid_list *pids, struct error *err)
{
    if (name[0] == '\0' || strchr(name, '/') != NULL || strlen(name) >= MAX_UNIT_BYTES) {
        error_set(err, ERROR_USAGE, "'%.100s' is not the name of a unit", name);
        return error_hint(err, "for example: unit:nginx; a path goes after cgroup:");
    }
    struct unit_search search = {.home = buffer_text(home)};
    split_unit_name(&search, name);
    bool ok = visit_groups(visit_for_unit, &search, err) &&
              (!search.failed || error_no_memory(err)) && take_unit(&search, home, pids, err);
    ARRAY_FREE(&search.of_system.pids);
    ARRAY_FREE(&search.nested.pids);
    return ok;
}

struct cgroup_search {
    char path[PATH_MAX];
    pid_list *pids;
    bool failed;
};

static bool visit_for_cgroup(void *context, pid_t pid, const char *group)
{
    struct cgroup_search *search = context;
    if (!text_starts_with(group, search->path) ||
        strchr("/", group[strlen(search->path)]) == NULL) {
        return false;
    }
    search->failed = search->failed || !ARRAY_PUSH(search->pids, pid);
    return true;
}

/* Into "/a/b", or "" for the root. A whole line of /proc/PID/cgroup will do. */
static void normalize(const char *typed, char path[PATH_MAX])
{
    size_t digits = strspn(typed, "0123456789");
    const char *pasted = digits > 0 && typed[digits] == ':' ? strstr(typed, ":/") : NULL;
    size_t length = 0;
    path[0] = '\0';
    for (const char *at = pasted != NULL ? pasted + 1 : typed; *at != '\0' && length < PATH_MAX;) {
        int size = (int)strcspn(at, "/");
        if (size > 0) {
            length += (size_t)snprintf(path + length, PATH_MAX - length, "/%.*s", size, at);
        }
        at += size > 0 ? size : 1;
    }
}

static bool is_cgroup_folder(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 &&
           (system.f_type == CGROUP_SUPER_MAGIC || system.f_type == CGROUP2_SUPER_MAGIC);
}

static bool is_mount_point(const char *folder)
{
    char above[PATH_MAX];
    snprintf(above, sizeof above, "%s/..", folder);
    return !is_cgroup_folder(above);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it */
static void read_folder(struct cgroup_search *search, const char *folder, int depth)
{
    struct buffer text = {0};
    char *cursor = proc_read(&text, "%s/cgroup.procs", folder) && text.size > 0 ? text.data : NULL;
    for (char *line = NULL; cursor != NULL && (line = text_next_line(&cursor)) != NULL;) {
        /* One in a pid namespace that we do not see is listed as 0. */
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        search->failed = search->failed || (pid > 0 && !ARRAY_PUSH(search->pids, pid));
    }
    DIR *entries = depth < MAX_DEPTH ? opendir(folder) : NULL;
    for (struct dirent *entry = NULL; entries != NULL && (entry = readdir(entries)) != NULL;) {
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0) {
            buffer_consume(&text, text.size);
            buffer_printf(&text, "%s/%s", folder, entry->d_name);
            read_folder(search, buffer_text(&text), depth + 1);
        }
    }
    if (entries != NULL) {
        closedir(entries);
    }
    search->failed = search->failed || text.failed;
    buffer_free(&text);
}

bool members_of_cgroup(const char *path, pid_list *pids, struct error *err)
{
    struct cgroup_search search = {.pids = pids};
    size_t before = pids->count;
    bool is_folder = is_cgroup_folder(path);
    normalize(path, search.path);
    /* An empty variable in a script must not attach to every process of the machine. */
    if (is_folder ? is_mount_point(path) : search.path[0] == '\0') {
        error_set(err, ERROR_USAGE, "cgroup: needs a path below the root, which has every process");
        return error_hint(err, "for example: cgroup:/system.slice/nginx.service; inside a "
                               "container: hpcmd 1 diagnose --tree");
    }
    if (is_folder) {
        read_folder(&search, path, 0);
    } else if (!visit_groups(visit_for_cgroup, &search, err)) {
        return false;
    }
    if (search.failed) {
        return error_no_memory(err);
    }
    if (pids->count == before) {
        error_set(err, ERROR_UNREACHABLE, "no process runs in a cgroup %.300s", path);
        return error_hint(err, "/proc/PID/cgroup shows a process's cgroup");
    }
    return true;
}
