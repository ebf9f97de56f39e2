/* Lists the blocks of musl's malloc since 1.2.1, after src/malloc/mallocng/meta.h.
 *
 * A group is up to 32 slots of one size class. Its record, with the masks of its free slots, is in
 * a list of pages that starts at the one global, `ctx`. A group is a mapping, or a gap that the
 * loader has donated, or lies in a slot of a larger group. The four bytes before a block say where
 * in its slot it starts and ends. They are written after the slot is taken and spoiled before it is
 * given back, with no lock, so a slot without a sound header is listed whole and kept alive.
 */
#include <inttypes.h>

#include "common/allocators/probe.h"

enum {
    WORD = sizeof(uint64_t),
    UNIT = 16,
    HEADER_BYTES = 4,
    CLASSES = 48,
    LONE_CLASS = 63,
    MAX_SLOTS = 32,
    MAX_DEPTH = 8,
    /* struct malloc_context, from its `meta_area_head`. Some ports have one more word before it. */
    CONTEXT_SECRET_BEFORE = 56,
    CONTEXT_USAGE = 408,
    CONTEXT_BYTES = CONTEXT_USAGE + CLASSES * WORD,
    /* struct meta_area */
    AREA_NEXT = 8,
    AREA_COUNT = 16,
    AREA_RECORDS = 24,
    AREA_BYTES = 4096,
    /* struct meta */
    RECORD_MEMORY = 16,
    RECORD_MASKS = 24,
    RECORD_BITS = 32,
    RECORD_BYTES = 40,
    RECORDS_IN_AREA = (AREA_BYTES - AREA_RECORDS) / RECORD_BYTES,
    /* The top three bits of a header's second byte. Lesser values are the slot's spare bytes. */
    MARK_SPARE_AT_END = 5,
    MARK_GROUP = 6,
    MARK_OFFSET = 7,
    /* A forked child has the slots that its parent's threads were handling. */
    INHERITED_SLOTS = 16
};

static const uint16_t class_units[CLASSES] = {
    1,   2,   3,   4,    5,    6,    7,    8,    9,    10,   12,   15,   18,   20,   25,   31,
    36,  42,  50,  63,   72,   84,   102,  127,  146,  170,  204,  255,  292,  340,  409,  511,
    584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191};

struct group {
    struct range range;
    uint64_t record;
    uint64_t stride;
    uint32_t used;
    uint8_t slots;
    uint8_t class;
    bool is_mapping;
    bool is_donated;
};

struct mallocng {
    const struct image *image;
    struct in_flight flight;
    uint64_t context; /* the address of `meta_area_head` */
    uint64_t secret;
    range_list areas;
    ARRAY(struct group) groups; /* those that are in no other, by address */
    address_list held;
    const struct heap_visitor *visitor;
    uint64_t slots[CLASSES];
    uint64_t unsound_slots;
    uint64_t bytes;
    uint64_t padding_bytes;
    bool lacks_group;
    bool out_of_memory;
};

static bool is_area(const struct mallocng *heap, uint64_t area)
{
    return area % AREA_BYTES == 0 && probe_can_read(heap->image, area, AREA_BYTES) &&
           peek_word(area) == heap->secret && peek_int(area + AREA_COUNT) == RECORDS_IN_AREA;
}

static bool is_context(void *context, uint64_t address)
{
    struct mallocng *heap = context;
    uint64_t secret = address - CONTEXT_SECRET_BEFORE;
    if (peek_word(address) % AREA_BYTES != 0 ||
        !probe_can_read(heap->image, secret - WORD, CONTEXT_SECRET_BEFORE + WORD + CONTEXT_BYTES) ||
        peek_int(secret + WORD) != 1) { /* `init_done` */
        return false;
    }
    heap->secret = peek_word(secret);
    if (!is_area(heap, peek_word(address))) {
        heap->secret = peek_word(secret - WORD);
    }
    return is_area(heap, peek_word(address));
}

/* False for a record that is unused, or whose group is being made or unmade. */
static bool read_group(uint64_t record, struct group *group)
{
    uint64_t memory = peek_word(record + RECORD_MEMORY);
    uint64_t masks = peek_word(record + RECORD_MASKS);
    uint64_t bits = peek_word(record + RECORD_BITS);
    uint64_t mapped_bytes = align_down(bits, AREA_BYTES);
    *group = (struct group){.record = record,
                            .slots = (uint8_t)(bits % MAX_SLOTS + 1),
                            .class = bits >> 6 & LONE_CLASS,
                            .is_mapping = mapped_bytes != 0,
                            .is_donated = (bits & 32) == 0};
    bool is_single = group->is_mapping && group->slots == 1;
    if (memory == 0 || memory % UNIT != 0 || (group->is_donated && group->class == 0) ||
        (group->class >= CLASSES && (group->class != LONE_CLASS || !is_single))) {
        return false;
    }
    group->stride = is_single ? mapped_bytes - UNIT : (uint64_t)UNIT * class_units[group->class];
    group->used = (uint32_t)(~(masks | masks >> 32) & ((UINT64_C(1) << group->slots) - 1));
    uint64_t bytes = UNIT + group->stride * group->slots;
    group->range = (struct range){memory, memory + (group->is_mapping ? mapped_bytes : bytes)};
    return group->range.end > memory && bytes <= group->range.end - memory;
}

static void add_area(struct mallocng *heap, uint64_t area)
{
    WALK_PUSH(heap, areas, (struct range){area, area + AREA_BYTES});
    for (uint64_t i = 0; i < RECORDS_IN_AREA; i++) {
        struct group group;
        if (!read_group(area + AREA_RECORDS + i * RECORD_BYTES, &group) ||
            !(group.is_mapping || group.is_donated)) {
            continue;
        }
        bool is_there =
            probe_can_read(heap->image, group.range.start, UNIT) &&
            maps_cover(&heap->image->maps, group.range.start, group.range.end - group.range.start);
        heap->lacks_group = heap->lacks_group || !is_there;
        if (is_there && peek_word(group.range.start) == group.record) {
            WALK_PUSH(heap, groups, group);
        }
    }
}

static void find_groups(struct mallocng *heap)
{
    uint64_t landmark = 0; /* Brent's way to notice a cycle */
    uint64_t area = peek_word(heap->context);
    for (uint64_t count = 1; area != landmark && is_area(heap, area); count++) {
        add_area(heap, area);
        landmark = (count & (count - 1)) == 0 ? area : landmark;
        area = peek_word(area + AREA_NEXT);
    }
    ranges_merge(&heap->areas);
    ARRAY_SORT(&heap->groups, array_compare_keys);
    /* A mapping that realloc() has just shrunk may seem to reach into the next. */
    size_t kept = 0;
    for (size_t i = 0; i < heap->groups.count; i++) {
        const struct group *group = &heap->groups.items[i];
        if (i + 1 == heap->groups.count || group->range.end <= group[1].range.start) {
            heap->groups.items[kept++] = *group;
        }
    }
    heap->groups.count = kept;
}

static unsigned mark_of(uint32_t header)
{
    return header >> 13 & 7;
}

static bool starts_block(const struct group *group, unsigned slot, uint64_t address)
{
    uint32_t header = peek_int(address - HEADER_BYTES);
    uint64_t units = (header & UINT8_MAX) != 0 ? peek_int(address - WORD) : header >> 16;
    return (header >> 8) % MAX_SLOTS == slot && mark_of(header) != MARK_OFFSET &&
           group->range.start + UNIT + units * UNIT == address;
}

/* Where in the slot its block starts, or 0. */
static uint64_t find_block(const struct group *group, unsigned slot, struct range room)
{
    uint32_t header = peek_int(room.start - HEADER_BYTES);
    if (mark_of(header) != MARK_OFFSET) {
        return starts_block(group, slot, room.start) ? room.start : 0;
    }
    /* The offset has 16 bits, too few for an alignment of more than 1 MiB. */
    for (uint64_t at = room.start + (uint64_t)(header >> 16) * UNIT; at < room.end; at += MIB) {
        if (starts_block(group, slot, at)) {
            return at;
        }
    }
    return 0;
}

/* The size that was asked for, in whole words; 0 if the header is unsound. */
static uint64_t size_of(uint64_t block, uint64_t end)
{
    uint64_t spare = mark_of(peek_int(block - HEADER_BYTES));
    if (spare > MARK_SPARE_AT_END) {
        return 0;
    }
    if (spare == MARK_SPARE_AT_END) {
        spare = peek_int(end - HEADER_BYTES);
    }
    return spare <= end - block ? max_u64(align_up(end - block - spare, WORD), WORD) : 0;
}

static bool read_inner_group(const struct mallocng *heap, uint64_t block, uint64_t end,
                             struct group *inner)
{
    uint64_t record = peek_word(block);
    return record % WORD == 0 && record % AREA_BYTES <= AREA_BYTES - RECORD_BYTES &&
           ranges_hold(&heap->areas, record) && read_group(record, inner) &&
           inner->range.start == block && inner->range.end <= end + HEADER_BYTES &&
           !inner->is_mapping;
}

static void report_block(struct mallocng *heap, const struct group *group, struct range block,
                         bool is_held)
{
    const struct heap_visitor *visitor = heap->visitor;
    uint64_t size = block.end - block.start;
    if (group->class == LONE_CLASS) {
        visitor->lone_block(visitor->context, group->range, block.start, size);
    } else {
        visitor->block(visitor->context, block.start, size);
        heap->padding_bytes += group->stride - size;
    }
    heap->bytes += size;
    if (is_held) {
        WALK_PUSH(heap, held, block.start);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): groups nest at most MAX_DEPTH deep */
static void report_group(struct mallocng *heap, const struct group *group, unsigned depth)
{
    if (group->class < CLASSES && !group->is_donated) {
        heap->slots[group->class] += group->slots;
    }
    /* Until its header is written, a new block has no pointer but its group's record, or one to
     * either end of its slot. */
    bool is_unsettled = in_flight_has(&heap->flight.near, group->record, 1) ||
                        in_flight_has(&heap->flight.near, group->range.start,
                                      group->range.end - group->range.start);
    for (uint32_t used = group->used; used != 0; used &= used - 1) {
        unsigned slot = (unsigned)__builtin_ctz(used);
        uint64_t start = group->range.start + UNIT + group->stride * slot;
        struct range room = {start, start + group->stride - HEADER_BYTES};
        uint64_t block = find_block(group, slot, room);
        struct group inner;
        if (block != 0 && mark_of(peek_int(block - HEADER_BYTES)) == MARK_GROUP &&
            group->class != LONE_CLASS && depth < MAX_DEPTH &&
            read_inner_group(heap, block, room.end, &inner)) {
            report_group(heap, &inner, depth + 1);
            continue;
        }
        uint64_t size = block != 0 ? size_of(block, room.end) : 0;
        if (size != 0) {
            report_block(heap, group, (struct range){block, block + size}, is_unsettled);
            continue;
        }
        heap->unsound_slots++;
        /* A mapping may be changing its size. Left out, it is a root. */
        if (group->class != LONE_CLASS) {
            report_block(heap, group, (struct range){start, align_down(room.end, WORD)}, true);
        }
    }
}

/* Reports the groups that adjoin the one at `first`; returns the position after them. */
static size_t report_run(struct mallocng *heap, size_t first)
{
    const struct group *groups = heap->groups.items;
    struct range run = groups[first].range;
    size_t end = first + 1;
    if (groups[first].class != LONE_CLASS) {
        for (; end < heap->groups.count && groups[end].range.start == run.end &&
               groups[end].class != LONE_CLASS;
             end++) {
            run.end = groups[end].range.end;
        }
        heap->visitor->region(heap->visitor->context, run, run.start, (unsigned)__builtin_ctz(WORD),
                              0);
    }
    for (size_t i = first; i < end; i++) {
        report_group(heap, &groups[i], 0);
    }
    return end;
}

static bool check(const struct mallocng *heap, struct error *err)
{
    /* The thread that has the lock may be making or unmaking one group of a class. */
    uint64_t slack = heap->flight.busy_threads > 0 ? MAX_SLOTS : 0;
    for (uint64_t class = 0; class < CLASSES; class ++) {
        uint64_t counted = peek_word(heap->context + CONTEXT_USAGE + class * WORD);
        uint64_t found = heap->slots[class];
        if (max_u64(found, counted) - min_u64(found, counted) > slack) {
            return error_set(err, ERROR_UNSUPPORTED,
                             "it counts %" PRIu64 " slots of %d bytes, and the walk found %" PRIu64,
                             counted, UNIT * class_units[class], found);
        }
    }
    return heap->unsound_slots <= 2 * heap->flight.busy_threads + INHERITED_SLOTS ||
           error_set(err, ERROR_UNSUPPORTED,
                     "%" PRIu64 " of its blocks have a header that is damaged, or of an unknown "
                     "layout",
                     heap->unsound_slots);
}

static enum walk_outcome walk(struct image *image, const struct image_module *module,
                              const struct heap_visitor *visitor, struct walk_totals *totals,
                              struct error *err)
{
    struct mallocng heap = {.image = image, .visitor = visitor};
    heap.context = probe_globals(image, module, is_context, &heap);
    if (heap.context == 0) {
        return WALK_ABSENT;
    }
    heap.out_of_memory = !in_flight_read(&heap.flight, image, module);
    find_groups(&heap);
    for (size_t i = 0; i < heap.areas.count; i++) {
        visitor->bookkeeping(visitor->context, heap.areas.items[i]);
    }
    for (size_t next = 0; next < heap.groups.count;) {
        next = report_run(&heap, next);
    }
    for (size_t i = 0; i < heap.held.count; i++) {
        visitor->hold(visitor->context, heap.held.items[i]);
    }
    bool ok = heap.out_of_memory ? error_no_memory(err) : check(&heap, err);
    if (ok) {
        *totals = (struct walk_totals){.in_use_bytes = heap.bytes};
        /* It unmaps a group as soon as that is empty, so it keeps no free pages. */
        visitor->describe(visitor->context,
                          (struct heap_traits){.padding_bytes = heap.padding_bytes});
        if (heap.lacks_group) {
            probe_note_missing(image, "musl");
        }
        in_flight_note(image, "musl's malloc", heap.held.count);
    }
    in_flight_free(&heap.flight);
    ARRAY_FREE(&heap.areas);
    ARRAY_FREE(&heap.groups);
    ARRAY_FREE(&heap.held);
    return ok ? WALK_DONE : WALK_REFUSED;
}

static bool is_in(const struct image *image, const struct image_module *module)
{
    struct mallocng heap = {.image = image};
    return probe_globals(image, module, is_context, &heap) != 0;
}

const struct walker walker_mallocng = {.name = "musl", .walk = walk, .is_in = is_in};
