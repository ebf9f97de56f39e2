#include "agent/track/map_set.h"

#include <string.h>

#include "common/array.h"

enum {
    CAPACITY = 1 << 16
};

/* The samples are sorted by address and fill the array from its end. mmap() hands out ever lower
 * addresses, so a new sample seldom moves the others. */
struct map_set {
    latch lock;
    size_t count;
    struct sample samples[CAPACITY];
};

struct map_set *map_set_new(void)
{
    return memory_alloc(sizeof(struct map_set));
}

void map_set_free(struct map_set *set)
{
    memory_free(set);
}

static uint64_t end_of(const struct sample *sample)
{
    return sample->address + sample->size;
}

/* Puts `added`, unless NULL, in the place of all that lies in its range. */
static bool replace(struct map_set *set, struct sample range, const struct sample *added,
                    struct sample *first)
{
    struct sample *all = set->samples + CAPACITY - set->count;
    size_t low = array_rank(all, set->count, sizeof *all, range.address);
    low -= low > 0 && end_of(&all[low - 1]) > range.address ? 1 : 0;
    size_t high = array_rank(all, set->count, sizeof *all, end_of(&range) - 1);
    struct sample kept[3];
    size_t count = 0;
    if (low < high) {
        *first = all[low];
    }
    if (low < high && all[low].address < range.address) {
        kept[count] = all[low];
        kept[count++].size = range.address - all[low].address;
    }
    if (added != NULL) {
        kept[count++] = *added;
    }
    if (low < high && end_of(&all[high - 1]) > end_of(&range)) {
        kept[count++] = (struct sample){end_of(&range), end_of(&all[high - 1]) - end_of(&range),
                                        all[high - 1].site, all[high - 1].time};
    }
    bool fits = set->count - (high - low) + count <= CAPACITY;
    count = fits ? count : 0;
    struct sample *moved = all + high - count - low;
    memmove(moved, all, low * sizeof *all);
    memcpy(moved + low, kept, count * sizeof *all);
    set->count = set->count - (high - low) + count;
    return fits;
}

static bool replace_locked(struct map_set *set, struct sample range, const struct sample *added,
                           struct sample *first)
{
    uint32_t unused = 0;
    *first = (struct sample){0};
    if (!latch_take(&set->lock, &unused)) {
        return false;
    }
    bool fits = replace(set, range, added, first);
    latch_give(&set->lock, 0);
    return fits;
}

bool map_set_remove(struct map_set *set, uint64_t address, uint64_t size, struct sample *first)
{
    return replace_locked(set, (struct sample){.address = address, .size = size}, NULL, first);
}

bool map_set_add(struct map_set *set, const struct sample *sample)
{
    struct sample replaced;
    return replace_locked(set, *sample, sample, &replaced);
}

void map_set_each(struct map_set *set, void (*visit)(void *context, const struct sample *sample),
                  void *context)
{
    uint32_t unused = 0;
    if (latch_take(&set->lock, &unused)) {
        for (size_t i = CAPACITY - set->count; i < CAPACITY; i++) {
            visit(context, &set->samples[i]);
        }
        latch_give(&set->lock, 0);
    }
}
