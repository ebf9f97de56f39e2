#include "cli/graph/sums.h"

#include <stdlib.h>

struct sum *sums_find(struct sums *sums, uint32_t owner, uint32_t item)
{
    if (sums->list.count > 0 && sums->list.items[sums->recent].owner == owner &&
        sums->list.items[sums->recent].item == item) {
        return &sums->list.items[sums->recent];
    }
    uint64_t *position = id_map_slot(&sums->by_key, ((uint64_t)owner << 32 | item) + 1);
    if (position == NULL ||
        (*position == 0 && !ARRAY_PUSH(&sums->list, (struct sum){owner, item, 0, 0}))) {
        return NULL;
    }
    *position = *position != 0 ? *position : sums->list.count;
    sums->recent = *position - 1;
    return &sums->list.items[sums->recent];
}

bool sums_add(struct sums *sums, uint32_t owner, uint32_t item, uint64_t blocks, uint64_t size)
{
    struct sum *sum = sums_find(sums, owner, item);
    if (sum != NULL) {
        sum->blocks += blocks;
        sum->bytes += blocks * size;
    }
    return sum != NULL;
}

static int compare_sums(const void *left_item, const void *right_item)
{
    const struct sum *left = left_item;
    const struct sum *right = right_item;
    if (left->owner != right->owner) {
        return compare_u64(left->owner, right->owner);
    }
    if (left->bytes != right->bytes) {
        return compare_u64(right->bytes, left->bytes);
    }
    return compare_u64(left->item, right->item);
}

void sums_sort(struct sums *sums)
{
    if (sums->list.count > 0) {
        qsort(sums->list.items, sums->list.count, sizeof(struct sum), compare_sums);
    }
}

void sums_free(struct sums *sums)
{
    ARRAY_FREE(&sums->list);
    id_map_free(&sums->by_key);
}
