#include "common/id_map.h"

#include <stdbool.h>

#include "common/memory.h"

static struct id_entry *find(const struct id_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t at = (key * 0x9e3779b97f4a7c15U) >> __builtin_clzll(mask);
    while (map->entries[at].key != 0 && map->entries[at].key != key) {
        at = (at + 1) & mask;
    }
    return &map->entries[at];
}

static bool grow(struct id_map *map)
{
    struct id_map grown = {.count = map->count,
                           .capacity = map->capacity > 0 ? map->capacity * 2 : 64};
    grown.entries = memory_alloc(grown.capacity * sizeof *grown.entries);
    if (grown.entries == NULL) {
        return false;
    }
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->entries[i].key != 0) {
            *find(&grown, map->entries[i].key) = map->entries[i];
        }
    }
    memory_free(map->entries);
    *map = grown;
    return true;
}

uint64_t id_map_get(const struct id_map *map, uint64_t key)
{
    return map->count > 0 && key != 0 ? find(map, key)->value : 0;
}

uint64_t *id_map_slot(struct id_map *map, uint64_t key)
{
    if (map->count * 2 >= map->capacity && !grow(map)) {
        return NULL;
    }
    struct id_entry *entry = find(map, key);
    if (entry->key == 0) {
        entry->key = key;
        map->count++;
    }
    return &entry->value;
}

void id_map_free(struct id_map *map)
{
    memory_free(map->entries);
    *map = (struct id_map){0};
}
