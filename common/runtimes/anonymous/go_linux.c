/* Go reserves its heap in arenas of 64 MiB, upwards from a fixed address (mallocinit() in
 * src/runtime/malloc.go). From 1.25 on it also names its mappings, where the kernel can.
 */
#include <string.h>

#include "common/runtimes/anonymous/finders.h"
#include "common/units.h"

#define ARENA_BYTES (64 * MIB)
#define BASE_ON_X86_64 UINT64_C(0xc000000000)
#define BASE_ON_AARCH64 UINT64_C(0x4000000000)

/* Sanitizers and most allocators ask for MAP_NORESERVE, and Go does not. */
static bool may_be_arenas(const struct mapping *mapping)
{
    return mapping_is_anonymous(mapping) && !mapping->executable &&
           !(mapping->is_unreserved && mapping->writable);
}

static void claim_from(struct part_search *search, uint64_t base)
{
    const struct maps *maps = &search->regions->maps;
    if (maps_find(maps, base - 1) != NULL) {
        return;
    }
    uint64_t end = base;
    for (const struct mapping *next = NULL; (next = maps_find(maps, end)) != NULL;
         end = next->end) {
        if (!may_be_arenas(next)) {
            return;
        }
    }
    if (end > base && end % ARENA_BYTES == 0) {
        part_claim(search, PART_GO_HEAP, (struct range){base, end});
    }
}

void go_find_parts(struct part_search *search)
{
    const struct maps *maps = &search->regions->maps;
    for (size_t i = 0; i < maps->list.count; i++) {
        const struct mapping *mapping = &maps->list.items[i];
        if (strcmp(mapping->path, "[anon: Go: heap]") == 0) {
            part_claim(search, PART_GO_HEAP, (struct range){mapping->start, mapping->end});
        }
    }
    claim_from(search, BASE_ON_X86_64);
    claim_from(search, BASE_ON_AARCH64);
}
