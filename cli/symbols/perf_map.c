#include "cli/symbols/perf_map.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

enum {
    MAX_CODE_BYTES = 16 << 20,
    MAX_NAME_BYTES = 1000,
    MAX_OVERLAPS = 1 << 16
};

/* strtoull() would also take a sign, and give its largest value for too many digits. */
static bool take_number(char **cursor, uint64_t *number)
{
    char *start = *cursor + strspn(*cursor, " \t");
    *number = strtoull(start, cursor, 16);
    return isxdigit((unsigned char)*start) && *number != UINT64_MAX &&
           (**cursor == ' ' || **cursor == '\t');
}

static bool add_line(struct perf_map *map, char *line)
{
    uint64_t start = 0;
    uint64_t size = 0;
    if (!take_number(&line, &start) || !take_number(&line, &size) || size > MAX_CODE_BYTES) {
        return true;
    }
    char *name = text_trim(line);
    name[strnlen(name, MAX_NAME_BYTES)] = '\0';
    map->largest = (uint32_t)max_u64(map->largest, size);
    return name[0] == '\0' ||
           ARRAY_PUSH(&map->entries, (struct perf_entry){start, (uint32_t)size,
                                                         (uint32_t)(name - map->text.data)});
}

void perf_map_read(struct perf_map *map, pid_t pid)
{
    perf_map_load(map, pid);
    bool ok = !map->text.failed;
    /* A last line without its end is still being written. */
    for (size_t at = 0; ok && at < map->text.size;) {
        char *end = memchr(map->text.data + at, '\n', map->text.size - at);
        if (end == NULL) {
            break;
        }
        *end = '\0';
        ok = add_line(map, map->text.data + at);
        at = (size_t)(end + 1 - map->text.data);
    }
    if (!ok) {
        perf_map_free(map);
        strcpy(map->note, "there is no memory for perf's map file, so generated code has no names");
    }
    ARRAY_SORT(&map->entries, array_compare_keys);
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
    const struct perf_entry *last = NULL;
    size_t rank = ARRAY_RANK(&map->entries, address);
    for (size_t i = rank; i > 0 && rank - i < MAX_OVERLAPS; i--) {
        const struct perf_entry *entry = &map->entries.items[i - 1];
        if (address - entry->start >= map->largest) {
            break;
        }
        if (address - entry->start < entry->size && (last == NULL || entry->name > last->name)) {
            last = entry;
        }
    }
    return last != NULL ? map->text.data + last->name : NULL;
}

void perf_map_free(struct perf_map *map)
{
    buffer_free(&map->text);
    ARRAY_FREE(&map->entries);
}
