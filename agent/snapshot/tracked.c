#include "agent/snapshot/tracked.h"

#include <stdio.h>

#include "agent/snapshot/channel.h"
#include "agent/track/profiler.h"
#include "common/heap/index.h"
#include "protocol/coverage.h"

enum {
    /* The index costs memory for all of a region, so a wide gap ends one, and a large block is in
     * none. */
    MAX_GAP_BYTES = 4096,
    LONE_BYTES = 64 * 1024,
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    PROGRESS_BLOCKS = 1 << 16,
};

struct entry {
    struct range range;
    uint32_t time;
    bool is_doubtful;
};

struct record {
    const struct image *image;
    ARRAY(struct entry) entries;
    bool failed;
};

/* Read in the host: in the snapshot, the allocator's locks may be held for ever. */
static uint64_t in_use_bytes;

bool tracked_exists(struct error *err)
{
    const struct allocator *allocator = allocator_active();
    if (sampler_state() == NULL) {
        error_set(err, ERROR_UNSUPPORTED,
                  "malloc is served by %s, whose blocks are known only while the profiler runs",
                  allocator->name);
        return error_hint(err, "run profile_start --interval 0, or start the process with "
                               "HPCMD_OPTIONS=profile=0");
    }
    /* Each block that the program freed would look like a leak. */
    if (profiler_gaps().allocator_in_program) {
        error_set(err, ERROR_UNSUPPORTED,
                  "malloc is served by %s inside the program, whose calls the profiler cannot see",
                  allocator->name);
        return error_hint(err, "link the allocator as a shared library");
    }
    return true;
}

void tracked_prepare(void)
{
    struct heap_stats stats;
    struct error unknown;
    in_use_bytes = allocator_read_stats(allocator_active(), &stats, &unknown) ? stats.in_use_bytes
                                                                              : FIGURE_UNKNOWN;
    allocator_free_stats(&stats);
}

static void collect(void *context, const struct sample *sample)
{
    struct record *record = context;
    uint64_t size = align_up(max_u64(sample->size, 1), HEAP_WORD_BYTES);
    if (sample->address % HEAP_WORD_BYTES == 0 && sample->address + size > sample->address &&
        maps_cover(&record->image->maps, sample->address, size)) {
        struct entry entry = {{sample->address, sample->address + size}, sample->time, false};
        record->failed = record->failed || !ARRAY_PUSH(&record->entries, entry);
    }
    if (record->entries.count % PROGRESS_BLOCKS == 0) {
        progress_report(0, 0, 0, 1);
    }
}

/* This is a radix sort, since array_sort() misses the cache at each step of millions. */
static bool sort_entries(struct record *record)
{
    size_t count = record->entries.count;
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++) {
        varying |= record->entries.items[i].range.start ^ record->entries.items[0].range.start;
    }
    for (unsigned shift = INDEX_WORD_SHIFT; shift < 64 && varying >> shift != 0;
         shift += DIGIT_BITS) {
        struct entry *from = record->entries.items;
        struct entry *to = memory_alloc(count * sizeof *to);
        if (to == NULL) {
            return false;
        }
        size_t places[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++) {
            places[(from[i].range.start >> shift) % DIGITS + 1]++;
        }
        for (size_t digit = 1; digit < DIGITS; digit++) {
            places[digit] += places[digit - 1];
        }
        for (size_t i = 0; i < count; i++) {
            to[places[(from[i].range.start >> shift) % DIGITS]++] = from[i];
        }
        memory_free(from);
        record->entries.items = to;
        record->entries.capacity = count;
        progress_report(0, 0, 0, 1);
    }
    return true;
}

/* Of two that overlap, the older was freed unseen. If their age is the same, both go: that is
 * safe, since their memory then counts as a root. */
static void drop_overlapped(struct record *record)
{
    struct entry *entries = record->entries.items;
    size_t count = record->entries.count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count && entries[j].range.start < entries[i].range.end; j++) {
            int32_t later = (int32_t)(entries[j].time - entries[i].time);
            entries[i].is_doubtful = entries[i].is_doubtful || later >= 0;
            entries[j].is_doubtful = entries[j].is_doubtful || later <= 0;
        }
        if (!entries[i].is_doubtful) {
            entries[kept++] = entries[i];
        }
    }
    record->entries.count = kept;
}

static uint64_t size_of(const struct entry *entry)
{
    return entry->range.end - entry->range.start;
}

/* Reports the blocks that share a region with the one at `first`; returns the position after. */
static size_t report_region(const struct record *record, size_t first,
                            const struct heap_visitor *visitor)
{
    const struct entry *entries = record->entries.items;
    uint64_t start = entries[first].range.start;
    size_t end = first + 1;
    if (size_of(&entries[first]) >= LONE_BYTES) {
        visitor->lone_block(visitor->context, (struct range){0}, start, size_of(&entries[first]));
        return end;
    }
    while (end < record->entries.count && size_of(&entries[end]) < LONE_BYTES &&
           entries[end].range.start - entries[end - 1].range.end <= MAX_GAP_BYTES) {
        end++;
    }
    uint64_t limit = entries[end - 1].range.end;
    visitor->region(visitor->context, (struct range){limit, limit}, start, INDEX_WORD_SHIFT, 0);
    for (size_t i = first; i < end; i++) {
        visitor->block(visitor->context, entries[i].range.start, size_of(&entries[i]));
    }
    return end;
}

static bool cover(range_list *covered, struct range block)
{
    if (covered->count > 0 && covered->items[covered->count - 1].end == block.start) {
        covered->items[covered->count - 1].end = block.end;
        return true;
    }
    return ARRAY_PUSH(covered, block);
}

bool tracked_walk(const struct image *image, const struct heap_visitor *visitor,
                  range_list *covered, struct walk_totals *totals, struct error *err)
{
    struct record record = {.image = image};
    live_set_each_frozen(collect, &record);
    bool ok = !record.failed && sort_entries(&record);
    if (ok) {
        drop_overlapped(&record);
    }
    for (size_t next = 0; ok && next < record.entries.count;) {
        next = report_region(&record, next, visitor);
    }
    for (size_t i = 0; ok && i < record.entries.count; i++) {
        ok = cover(covered, record.entries.items[i].range);
    }
    ARRAY_FREE(&record.entries);
    *totals = (struct walk_totals){.in_use_bytes = in_use_bytes, .cached_bytes = FIGURE_UNKNOWN};
    return ok || error_no_memory(err);
}

const char *tracked_coverage(void)
{
    return sampler_state()->options.interval == 0 ? "tracked" : "sampled";
}

bool tracked_percent(uint64_t bytes, double *percent)
{
    if (in_use_bytes == FIGURE_UNKNOWN || in_use_bytes == 0) {
        return false;
    }
    /* The heap may have grown between the reading and the snapshot, or blocks were freed unseen. */
    *percent = 100 * (double)bytes / (double)in_use_bytes;
    return *percent < 100.05;
}

void tracked_note(struct image *image, uint64_t blocks, uint64_t bytes)
{
    char share[96] = "an unknown share of the heap";
    double percent = 0;
    if (tracked_percent(bytes, &percent)) {
        unsigned tenths = (unsigned)(percent * 10);
        snprintf(share, sizeof share, "%u.%u%% of the %s in use", tenths / 10, tenths % 10,
                 units_bytes(in_use_bytes).text);
    }
    image_note(image,
               COVERAGE_NOTE "%s: only the %s blocks (%s) that the profiler recorded are seen, %s; "
                             "the rest of %s's memory counts as a root, which can hide leaks",
               tracked_coverage(), units_count(blocks).text, units_bytes(bytes).text, share,
               allocator_active()->name);
    if (profiler_gaps().refused_slots) {
        image_note(image, "some calls bypass the profiler's hooks; a block that one of them freed "
                          "may appear leaked");
    }
}
