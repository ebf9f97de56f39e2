/* Goes once through each heap's memory by ascending address, and counts every resident byte for one
 * use, so the uses add up even if the process changes meanwhile. Memory that two heaps claim is the
 * first one's. Memory that a file backs counts for none, as in native_stats.
 */
#include "common/heap/footprint.h"

#include <stdio.h>
#include <string.h>

#include "common/heap/modules.h"
#include "common/heap/progress.h"
#include "common/os/residency.h"
#include "common/os/subject.h"
#include "common/os/system.h"

enum {
    PROGRESS_BLOCKS = 1 << 16,
    MAX_PREFIX_BYTES = 32
};

struct meter {
    const struct heap *heap;
    uint64_t page_bytes;
    bool is_core;
    bool counts_swap;
    struct maps smaps;
    struct residency residency;
    struct pages pages;
    uint64_t last_page; /* that was looked at in a core */
    bool is_last_written;
    range_list taken;
    /* Of the heap that is being measured. */
    range_list parts[PART_KINDS];
    struct footprint *footprint;
};

static bool is_written(struct meter *meter, uint64_t page)
{
    if (page != meter->last_page) {
        meter->last_page = page;
        meter->is_last_written = false;
        for (uint64_t at = page; at < page + meter->page_bytes && !meter->is_last_written;
             at += HEAP_WORD_BYTES) {
            meter->is_last_written = peek_word(at) != 0;
        }
    }
    return meter->is_last_written;
}

static uint64_t count_written(struct meter *meter, struct range rest)
{
    uint64_t bytes = 0;
    for (struct range part; pages_next_run(&meter->pages, &rest, 1, &part);) {
        if (is_written(meter, align_down(part.start, meter->page_bytes))) {
            bytes += part.end - part.start;
        }
    }
    return bytes;
}

static void count(struct meter *meter, uint64_t start, uint64_t end, enum page_use use)
{
    struct range range = {start, end};
    if (start >= end) {
        return;
    }
    meter->footprint->bytes[use] += meter->is_core
                                        ? count_written(meter, range)
                                        : residency_count_bytes(&meter->residency, range);
    if (use == USE_RECLAIMABLE && meter->counts_swap) {
        meter->footprint->swapped_bytes += residency_count_swapped(&meter->residency, range);
    }
}

/* Whether the list has the address. Lowers `end` to where that changes. */
static bool is_in(const range_list *list, uint64_t address, uint64_t *end)
{
    size_t rank = ARRAY_RANK(list, address);
    bool holds = rank > 0 && address < list->items[rank - 1].end;
    if (holds || rank < list->count) {
        *end = min_u64(*end, holds ? list->items[rank - 1].end : list->items[rank].start);
    }
    return holds;
}

/* For memory that no block touches. What of it was not told to be free has the use `otherwise`. */
static void count_unused(struct meter *meter, uint64_t start, uint64_t end, enum page_use otherwise)
{
    for (uint64_t at = start, next = end; at < end; at = next, next = end) {
        enum page_use use = otherwise;
        if (is_in(&meter->parts[PART_KEPT], at, &next)) {
            use = USE_KEPT;
        } else if (is_in(&meter->parts[PART_RECLAIMABLE], at, &next)) {
            use = USE_RECLAIMABLE;
        } else if (is_in(&meter->parts[PART_LONE], at, &next)) {
            use = USE_BLOCKS;
        }
        count(meter, at, next, use);
    }
}

static void count_gap(struct meter *meter, uint64_t start, uint64_t end)
{
    struct range whole = {align_up(start, meter->page_bytes), align_down(end, meter->page_bytes)};
    if (whole.start >= whole.end) {
        count(meter, start, end, USE_PINNED);
        return;
    }
    count(meter, start, whole.start, USE_PINNED);
    count_unused(meter, whole.start, whole.end,
                 meter->footprint->traits != NULL ? USE_PINNED : USE_REST);
    count(meter, whole.end, end, USE_PINNED);
}

static void count_region(struct meter *meter, size_t number, struct range part)
{
    const struct block_index *index = &meter->heap->index;
    const struct index_region *region = &index->regions.items[number];
    /* The next block's header follows a block. */
    uint64_t slack = (UINT64_C(1) << region->shift) - region->last_granule_bytes;
    struct index_cursor cursor = {.next_region = number};
    struct range run = {part.start, part.start};
    struct block_ref block;
    for (uint64_t done = 1;
         index_next(index, &cursor, &block) && block.region == region && block.address < part.end;
         done++) {
        if (block.address > run.end) {
            count(meter, run.start, run.end, USE_BLOCKS);
            count_gap(meter, run.end, block.address);
            run.start = block.address;
        }
        uint64_t end = block.address + index_size(index, block) + slack;
        run.end = max_u64(run.start, min_u64(end, part.end));
        if (done % PROGRESS_BLOCKS == 0) {
            progress_report(0, 0, 0, 1);
        }
    }
    count(meter, run.start, run.end, USE_BLOCKS);
    count_gap(meter, run.end, part.end);
}

static bool has_blocks(const struct block_index *index, const struct index_region *region)
{
    for (size_t cell = region->first_cell; cell < index_end_cell(region); cell++) {
        if (index->cells.items[cell].starts != 0) {
            return true;
        }
    }
    return false;
}

static void count_piece(struct meter *meter, struct range piece)
{
    const struct block_index *index = &meter->heap->index;
    size_t rank = ARRAY_RANK(&index->regions, piece.start);
    uint64_t at = piece.start;
    for (size_t i = rank > 0 ? rank - 1 : 0;
         i < index->regions.count && index->regions.items[i].range.start < piece.end; i++) {
        const struct index_region *region = &index->regions.items[i];
        struct range part = {max_u64(at, region->range.start),
                             min_u64(piece.end, region->range.end)};
        if (part.start >= part.end || region->shift == INDEX_LONE_SHIFT) {
            continue;
        }
        count_unused(meter, at, part.start, USE_REST);
        /* From an empty region, the cursor would go on through all the empty ones behind it. */
        if (has_blocks(index, region)) {
            count_region(meter, i, part);
        } else {
            count_gap(meter, part.start, part.end);
        }
        at = part.end;
        progress_report(0, 0, 0, 1);
    }
    count_unused(meter, at, piece.end, USE_REST);
}

/* The kernel takes back only whole pages, and none that is locked. */
static bool limit_reclaimable(struct meter *meter)
{
    range_list *reclaimable = &meter->parts[PART_RECLAIMABLE];
    for (struct range *range = reclaimable->items;
         range != NULL && range < reclaimable->items + reclaimable->count; range++) {
        *range = (struct range){align_up(range->start, meter->page_bytes),
                                align_down(range->end, meter->page_bytes)};
    }
    ranges_merge(reclaimable);
    for (size_t i = 0; i < meter->smaps.list.count; i++) {
        const struct mapping *mapping = &meter->smaps.list.items[i];
        for (uint64_t at = mapping->start, next = mapping->end;
             mapping->is_locked && at < mapping->end; at = next, next = mapping->end) {
            if (is_in(reclaimable, at, &next) &&
                !ARRAY_PUSH(&meter->parts[PART_KEPT], (struct range){at, next})) {
                return false;
            }
        }
    }
    ranges_merge(&meter->parts[PART_KEPT]);
    return true;
}

static bool gather_parts(struct meter *meter, size_t first, size_t end)
{
    const struct block_index *index = &meter->heap->index;
    for (enum part_kind kind = 0; kind < PART_KINDS; kind++) {
        meter->parts[kind].count = 0;
    }
    for (size_t i = first; i < end; i++) {
        if (!ARRAY_PUSH(&meter->parts[index->parts.items[i].kind], index->parts.items[i].range)) {
            return false;
        }
    }
    for (enum part_kind kind = 0; kind < PART_KINDS; kind++) {
        ranges_merge(&meter->parts[kind]);
    }
    /* A heap without memory has nothing to tell. */
    static const struct heap_traits none;
    meter->footprint->traits = first == end ? &none : NULL;
    for (size_t i = 0; i < index->traits.count; i++) {
        const struct index_traits *traits = &index->traits.items[i];
        if (traits->parts_end > first && traits->parts_end <= end) {
            meter->footprint->traits = &traits->told;
        }
    }
    return limit_reclaimable(meter);
}

static bool measure_heap(struct meter *meter, size_t number)
{
    const struct listed_heap *listed = &meter->heap->coverage.listed[number];
    struct footprint *footprint = meter->footprint;
    if (!gather_parts(meter, number > 0 ? listed[-1].parts_end : 0, listed->parts_end)) {
        return false;
    }
    const range_list *owned = &meter->parts[PART_OWNED];
    for (size_t i = 0; i < owned->count; i++) {
        struct range rest = owned->items[i];
        for (struct range piece; ranges_next_gap(&meter->taken, &rest, &piece);) {
            count_piece(meter, piece);
        }
    }
    uint64_t padding = footprint->traits != NULL ? footprint->traits->padding_bytes : 0;
    padding = min_u64(padding, footprint->bytes[USE_PINNED]);
    footprint->bytes[USE_PINNED] -= padding;
    footprint->bytes[USE_BLOCKS] += padding;
    footprint->is_known = true;
    for (size_t i = 0; i < owned->count; i++) {
        if (!ARRAY_PUSH(&meter->taken, owned->items[i])) {
            return false;
        }
    }
    ranges_merge(&meter->taken);
    return true;
}

static bool is_prefix_letter(uint64_t address)
{
    char letter = 0;
    peek_copy(&letter, address, 1);
    return letter == '_' || (letter >= 'A' && letter <= 'Z') || (letter >= '0' && letter <= '9');
}

/* The name is a C string of its own, which it is not in a message or in a Rust program's text. */
static bool find_setting_in(struct range constants, const char *name, struct footprint *footprint)
{
    size_t size = strlen(name) + 1;
    for (uint64_t at = constants.start; at < constants.end;) {
        size_t viewed = min_u64(PEEK_VIEW_BYTES, constants.end - at);
        const char *bytes = peek_view(at, viewed);
        const char *found = memmem(bytes, viewed, name, size);
        progress_report(0, 0, 0, 1);
        if (found == NULL) {
            at += PEEK_VIEW_BYTES - size;
            continue;
        }
        uint64_t start = at + (uint64_t)(found - bytes);
        uint64_t lowest = max_u64(constants.start + 1, start - MAX_PREFIX_BYTES);
        at = start + size;
        while (start > lowest && is_prefix_letter(start - 1)) {
            start--;
        }
        if (start > constants.start && peek_length(start - 1, 1) == 0 &&
            at - start <= sizeof footprint->setting) {
            peek_copy(footprint->setting, start, at - start);
            return true;
        }
    }
    return false;
}

static void name_setting(const struct image *image, const struct image_module *module,
                         struct footprint *footprint)
{
    const struct heap_traits *traits = footprint->traits;
    /* The search reads the module's file. */
    if (traits == NULL || traits->setting == NULL ||
        footprint->bytes[USE_RECLAIMABLE] + footprint->bytes[USE_KEPT] < MIB) {
        return;
    }
    if (!traits->setting_may_have_prefix) {
        snprintf(footprint->setting, sizeof footprint->setting, "%s", traits->setting);
        return;
    }
    for (size_t i = 0; module != NULL && i < module->header_count; i++) {
        if (find_setting_in(modules_constants(image, module, i, GIB), traits->setting, footprint)) {
            return;
        }
    }
}

static uint64_t sum_uses(const struct footprint *footprint)
{
    uint64_t bytes = 0;
    for (enum page_use use = 0; use < PAGE_USES; use++) {
        bytes += footprint->bytes[use];
    }
    return bytes;
}

/* All resident anonymous pages but the agent's, or FIGURE_UNKNOWN. */
static uint64_t count_anonymous(struct meter *meter)
{
    const struct mapping *agent = maps_find(&meter->smaps, subject_get().agent_code);
    uint64_t bytes = meter->heap->image->missing_anonymous_bytes;
    range_list own = {0};
    bool is_known = !meter->is_core && bytes != FIGURE_UNKNOWN && subject_list_agent_memory(&own);
    for (size_t i = 0; i < meter->smaps.list.count; i++) {
        const struct mapping *mapping = &meter->smaps.list.items[i];
        bytes += agent == NULL || mapping->inode != agent->inode ? mapping->anonymous_bytes : 0;
    }
    for (size_t i = 0; is_known && i < own.count; i++) {
        bytes -= min_u64(bytes, residency_count_bytes(&meter->residency, own.items[i]));
    }
    ARRAY_FREE(&own);
    return is_known ? bytes : FIGURE_UNKNOWN;
}

static bool measure_all(struct meter *meter, struct footprints *footprints)
{
    const struct heap *heap = meter->heap;
    bool has_swap = false;
    for (size_t i = 0; i < meter->smaps.list.count; i++) {
        const struct mapping *mapping = &meter->smaps.list.items[i];
        has_swap = has_swap || mapping->swap_bytes > 0;
        if (!mapping_is_anonymous(mapping) &&
            !ARRAY_PUSH(&meter->taken, (struct range){mapping->start, mapping->end})) {
            return false;
        }
    }
    ranges_merge(&meter->taken);
    meter->counts_swap = has_swap && residency_sees_swap(&meter->residency);
    uint64_t anonymous = count_anonymous(meter);
    uint64_t bytes = 0;
    /* The profiler's record does not tell where its heap lies. */
    size_t first = heap->is_complete ? 0 : 1;
    for (size_t i = first; i < heap->coverage.listed_count; i++) {
        meter->footprint = &footprints->heaps[i];
        meter->footprint->swapped_bytes = has_swap && !meter->counts_swap ? FIGURE_UNKNOWN : 0;
        if (!measure_heap(meter, i)) {
            return false;
        }
        bytes += sum_uses(meter->footprint);
    }
    if (!meter->is_core && !residency_is_sure(&meter->residency, bytes)) {
        *footprints = (struct footprints){.beside_bytes = FIGURE_UNKNOWN};
        image_note(heap->image, "the process may not ask the kernel which pages of its heaps are "
                                "resident");
        return true;
    }
    for (size_t i = first; i < heap->coverage.listed_count; i++) {
        const struct heap_name *name = &heap->coverage.listed[i].name;
        /* A static program has no symbol that names malloc's module. */
        name_setting(heap->image,
                     name->home != NULL || i > 0 ? name->home : coverage_find_serving(heap->image),
                     &footprints->heaps[i]);
        /* jemalloc is found by its tree of controls, whatever it exports. */
        footprints->heaps[i].may_be_called =
            strcmp(name->allocator, "glibc") == 0 || strcmp(name->allocator, "jemalloc") == 0 ||
            (name->home != NULL && coverage_identify(heap->image, name->home, false) != NULL);
    }
    if (anonymous != FIGURE_UNKNOWN) {
        footprints->beside_bytes = anonymous - min_u64(bytes, anonymous);
    }
    return true;
}

bool footprints_measure(const struct heap *heap, struct footprints *footprints)
{
    *footprints = (struct footprints){.beside_bytes = FIGURE_UNKNOWN};
    struct meter meter = {
        .heap = heap, .page_bytes = system_page_size(), .is_core = subject_is_core()};
    if (meter.is_core) {
        footprints->source = FOOTPRINT_IN_CORE;
    } else if (subject_get().pid != 0) {
        footprints->source = FOOTPRINT_FROM_OUTSIDE;
    }
    struct error cause;
    bool ok = true;
    if (subject_read_maps(&meter.smaps, "smaps", &cause)) {
        residency_open(&meter.residency, &meter.smaps);
        pages_open(&meter.pages, true);
        meter.residency.looks_ahead = meter.pages.looks_ahead = true;
        ok = measure_all(&meter, footprints);
        pages_close(&meter.pages);
        residency_close(&meter.residency);
    } else {
        image_note(heap->image, "what the heaps have resident is not known: %s", cause.message);
    }
    for (enum part_kind kind = 0; kind < PART_KINDS; kind++) {
        ARRAY_FREE(&meter.parts[kind]);
    }
    ARRAY_FREE(&meter.taken);
    maps_free(&meter.smaps);
    return ok;
}
