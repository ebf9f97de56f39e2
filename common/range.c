#include "common/range.h"

void ranges_merge(range_list *ranges)
{
    ARRAY_SORT(ranges, array_compare_keys);
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct range next = ranges->items[i];
        if (kept > 0 && next.start <= ranges->items[kept - 1].end) {
            ranges->items[kept - 1].end = max_u64(ranges->items[kept - 1].end, next.end);
        } else if (next.start < next.end) {
            ranges->items[kept++] = next;
        }
    }
    ranges->count = kept;
}

bool ranges_hold(const range_list *ranges, uint64_t address)
{
    size_t rank = ARRAY_RANK(ranges, address);
    return rank > 0 && address < ranges->items[rank - 1].end;
}

bool ranges_next_gap(const range_list *ranges, struct range *rest, struct range *gap)
{
    size_t next = ARRAY_RANK(ranges, rest->start);
    /* No two of them touch, so a gap follows each. */
    gap->start = next > 0 ? max_u64(rest->start, ranges->items[next - 1].end) : rest->start;
    gap->end = next < ranges->count ? min_u64(rest->end, ranges->items[next].start) : rest->end;
    rest->start = gap->end;
    return gap->start < gap->end;
}
