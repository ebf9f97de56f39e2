/* Typed arrays that grow, and the small arithmetic that goes with them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/memory.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Starts zeroed. Pointers into `items` last until the next push. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* False when out of memory; the array is then unchanged. */
#define ARRAY_RESERVE(array, wanted)                                                               \
    ((wanted) <= (array)->capacity ||                                                              \
     array_grow(&(array)->items, &(array)->capacity, (wanted), sizeof *(array)->items))
#define ARRAY_PUSH(array, ...)                                                                     \
    (ARRAY_RESERVE(array, (array)->count + 1) &&                                                   \
     ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, true))
#define ARRAY_FREE(array)                                                                          \
    (memory_free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)
#define ARRAY_SORT(array, compare)                                                                 \
    array_sort((array)->items, (array)->count, sizeof *(array)->items, compare)
/* For items that begin with a uint64_t and are sorted by it: how many have one up to `key`. */
#define ARRAY_RANK(array, key)                                                                     \
    array_rank((array)->items, (array)->count, sizeof *(array)->items, key)

bool array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);
size_t array_rank(const void *items, size_t count, size_t item_size, uint64_t key);
/* As qsort(), which would take its scratch space from the host's malloc(). */
void array_sort(void *items, size_t count, size_t item_size,
                int (*compare)(const void *, const void *));
/* Orders items by the uint64_t that they begin with. */
int array_compare_keys(const void *left, const void *right);

static inline int compare_u64(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}
static inline uint64_t min_u64(uint64_t left, uint64_t right)
{
    return left < right ? left : right;
}
static inline uint64_t max_u64(uint64_t left, uint64_t right)
{
    return left > right ? left : right;
}
/* `unit` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}
static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
    return align_down(value + unit - 1, unit);
}
