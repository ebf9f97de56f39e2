/* A hash table from nonzero 64-bit keys to 64-bit values. It starts zeroed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct id_entry {
    uint64_t key; /* 0 in an unused entry */
    uint64_t value;
};

struct id_map {
    struct id_entry *entries;
    size_t count;
    size_t capacity;
};

/* 0 if the key is absent. */
uint64_t id_map_get(const struct id_map *map, uint64_t key);
/* The key's value, added as 0 if absent; valid until the next call. NULL when out of memory. */
uint64_t *id_map_slot(struct id_map *map, uint64_t key);
void id_map_free(struct id_map *map);
