#include "common/heap/census.h"

#include <string.h>

static bool is_group_of(const struct census_group *group, const struct heap_block *block)
{
    return group->size == block->size && group->type == block->type;
}

static struct census_group *find_group(struct census *census, const struct heap_block *block)
{
    if (census->groups.count > 0 && is_group_of(&census->groups.items[census->recent], block)) {
        return &census->groups.items[census->recent];
    }
    /* Where two groups share a key, the next key is tried. */
    for (uint64_t key = (block->size ^ (uint64_t)block->type << 40) | 1;; key += 2) {
        uint64_t *position = id_map_slot(&census->by_key, key);
        if (position == NULL ||
            (*position == 0 &&
             !ARRAY_PUSH(&census->groups,
                         (struct census_group){.size = block->size, .type = block->type}))) {
            return NULL;
        }
        *position = *position != 0 ? *position : census->groups.count;
        census->recent = *position - 1;
        if (is_group_of(&census->groups.items[census->recent], block)) {
            return &census->groups.items[census->recent];
        }
    }
}

void census_add(struct census *census, const struct heap_block *block)
{
    struct census_group *group = find_group(census, block);
    if (group == NULL) {
        census->failed = true;
        return;
    }
    uint64_t direct = group->blocks[REACH_LEAKED];
    uint64_t position =
        direct + (block->reach == REACH_LEAKED ? 0 : group->blocks[REACH_LEAKED_INDIRECTLY]);
    if (block->reach != REACH_LIVE && position < CENSUS_EXAMPLES) {
        memmove(&group->examples[position] + 1, &group->examples[position],
                (CENSUS_EXAMPLES - 1 - position) * sizeof group->examples[0]);
        group->examples[position] = block->address;
    }
    group->blocks[block->reach]++;
}

void census_free(struct census *census)
{
    ARRAY_FREE(&census->groups);
    id_map_free(&census->by_key);
}
