#include "common/os/maps.h"

#include <stdlib.h>
#include <string.h>

#include "common/os/proc.h"
#include "common/text.h"

static struct mapping parse_heading(char *line)
{
    struct mapping mapping = {0};
    mapping.start = strtoull(line, &line, 16);
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.readable = line[1] == 'r';
    mapping.writable = line[2] == 'w';
    mapping.executable = line[3] == 'x';
    mapping.shared = line[4] == 's';
    mapping.offset = strtoull(line + 5, &line, 16);
    line += 1 + strcspn(line + 1, " ");
    mapping.inode = strtoull(line, &line, 10);
    mapping.path = line + strspn(line, " ");
    return mapping;
}

static void parse_flags(struct mapping *mapping, const char *flags)
{
    mapping->is_hugetlb = strstr(flags, " ht") != NULL;
    mapping->is_locked = strstr(flags, " lo") != NULL;
    mapping->is_unreserved = strstr(flags, " nr") != NULL;
    mapping->is_unforked = strstr(flags, " dc") != NULL;
    mapping->is_wiped_on_fork = strstr(flags, " wf") != NULL;
}

static void parse_figure(struct mapping *mapping, const char *line)
{
    const struct {
        const char *key;
        uint64_t *sum;
    } figures[] = {
        {"Rss", &mapping->rss_bytes},
        {"Pss", &mapping->pss_bytes},
        {"Anonymous", &mapping->anonymous_bytes},
        {"Swap", &mapping->swap_bytes},
        {"Shared_Clean", &mapping->shared_bytes},
        {"Shared_Dirty", &mapping->shared_bytes},
        {"AnonHugePages", &mapping->huge_bytes},
        {"Shared_Hugetlb", &mapping->hugetlb_bytes},
        {"Private_Hugetlb", &mapping->hugetlb_bytes},
    };
    size_t length = strcspn(line, ":");
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        if (strncmp(line, figures[i].key, length) == 0 && figures[i].key[length] == '\0') {
            *figures[i].sum += proc_number(line, figures[i].key);
            return;
        }
    }
    if (text_starts_with(line, "VmFlags:")) {
        parse_flags(mapping, line);
    }
}

bool maps_read(struct maps *maps, const char *folder, const char *file, struct error *err)
{
    maps->list.count = 0;
    if (!proc_read(&maps->text, "%s/%s", folder, file)) {
        return error_errno(err, ERROR_FAILED, "cannot read %s/%s", folder, file);
    }
    char *cursor = maps->text.data;
    for (char *line = text_next_line(&cursor); line != NULL; line = text_next_line(&cursor)) {
        size_t count = maps->list.count;
        if (line[0] >= 'A' && line[0] <= 'Z') {
            if (count > 0) {
                parse_figure(&maps->list.items[count - 1], line);
            }
            continue;
        }
        struct mapping mapping = parse_heading(line);
        /* A mapping that grew between two reads is listed again. */
        while (maps->list.count > 0 && maps->list.items[maps->list.count - 1].end > mapping.start) {
            maps->list.count--;
        }
        if (!ARRAY_PUSH(&maps->list, mapping)) {
            return error_no_memory(err);
        }
    }
    return true;
}

bool mapping_is_anonymous(const struct mapping *mapping)
{
    static const char *const prefixes[] = {"[heap]", "[stack", "[anon:", "/dev/zero",
                                           "/anon_hugepage"};
    bool anonymous = mapping->path[0] == '\0';
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        anonymous = anonymous || text_starts_with(mapping->path, prefixes[i]);
    }
    return anonymous && !mapping->shared;
}

bool mapping_is_shared_memory(const struct mapping *mapping)
{
    static const char *const prefixes[] = {"/dev/zero", "/dev/shm/",    "/SYSV",
                                           "/memfd:",   "[anon_shmem:", "/anon_hugepage"};
    bool named = false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        named = named || text_starts_with(mapping->path, prefixes[i]);
    }
    return named && mapping->shared;
}

bool mapping_is_plain_memory(const struct mapping *mapping)
{
    if (mapping->shared) {
        return mapping_is_shared_memory(mapping);
    }
    return !text_starts_with(mapping->path, "[vvar") &&
           (!text_starts_with(mapping->path, "/dev/") ||
            text_starts_with(mapping->path, "/dev/zero") ||
            text_starts_with(mapping->path, "/dev/shm/") ||
            text_starts_with(mapping->path, "/dev/hugepages/"));
}
