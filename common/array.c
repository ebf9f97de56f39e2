#include "common/array.h"

#include <string.h>

bool array_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t grown = max_u64(max_u64(wanted, 8), *capacity + *capacity / 2);
    size_t bytes = 0;
    if (__builtin_mul_overflow(grown, item_size, &bytes)) {
        return false;
    }
    void *items = NULL;
    memcpy(&items, items_pointer, sizeof items);
    items = memory_resize(items, bytes);
    if (items == NULL) {
        return false;
    }
    memcpy(items_pointer, &items, sizeof items);
    *capacity = grown;
    return true;
}

static uint64_t key_of(const void *item)
{
    uint64_t key = 0;
    memcpy(&key, item, sizeof key);
    return key;
}

size_t array_rank(const void *items, size_t count, size_t item_size, uint64_t key)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (key_of((const char *)items + middle * item_size) <= key) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

int array_compare_keys(const void *left, const void *right)
{
    return compare_u64(key_of(left), key_of(right));
}

static void swap(char *left, char *right, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char kept = left[i];
        left[i] = right[i];
        right[i] = kept;
    }
}

static void sift_down(char *items, size_t at, size_t count, size_t size,
                      int (*compare)(const void *, const void *))
{
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count && compare(items + child * size, items + (child + 1) * size) < 0) {
            child++;
        }
        if (compare(items + at * size, items + child * size) >= 0) {
            return;
        }
        swap(items + at * size, items + child * size, size);
    }
}

void array_sort(void *items, size_t count, size_t item_size,
                int (*compare)(const void *, const void *))
{
    for (size_t i = count / 2; i > 0; i--) {
        sift_down(items, i - 1, count, item_size, compare);
    }
    for (size_t end = count; end > 1; end--) {
        swap(items, (char *)items + (end - 1) * item_size, item_size);
        sift_down(items, 0, end - 1, item_size, compare);
    }
}
