#include "common/os/maps.h"

void maps_free(struct maps *maps)
{
    ARRAY_FREE(&maps->list);
    buffer_free(&maps->text);
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    size_t rank = ARRAY_RANK(&maps->list, address);
    return rank > 0 && address < maps->list.items[rank - 1].end ? &maps->list.items[rank - 1]
                                                                : NULL;
}

bool maps_cover(const struct maps *maps, uint64_t start, uint64_t size)
{
    const struct mapping *mapping = maps_find(maps, start);
    while (mapping != NULL && mapping->end - start < size) {
        mapping = maps_find(maps, mapping->end);
    }
    return mapping != NULL;
}
