#include "common/allocators/tcmalloc/walk.h"

#include <string.h>

#include "common/os/system.h"

struct report {
    struct tcmalloc *heap;
    const struct heap_visitor *visitor;
};

static uint64_t bytes_of(const struct span *span)
{
    return span->range.end - span->range.start;
}

static bool module_has(const struct tcmalloc *heap, uint64_t address, uint64_t size)
{
    if (!range_holds(heap->module->range, address)) {
        return false;
    }
    const struct mapping *mapping = maps_find(&heap->image->maps, address);
    return mapping != NULL && mapping->readable && size <= mapping->end - address;
}

/* As it starts, tcmalloc 2.10 loses an object of its own. Its vtable leads to its type's name. */
static bool is_first_extension(const struct tcmalloc *heap, uint64_t object)
{
    static const char name[] = "15MallocExtension";
    uint64_t type = peek_word(object) - WORD;
    if (type % WORD != 0 || !module_has(heap, type, WORD)) {
        return false;
    }
    uint64_t text = peek_word(type) + WORD;
    return text % WORD == 0 && module_has(heap, text, WORD) &&
           module_has(heap, peek_word(text), sizeof name) &&
           memcmp(peek_view(peek_word(text), sizeof name), name, sizeof name) == 0;
}

static void report_objects(struct report *report, const struct span *span)
{
    const struct size_class *class = &report->heap->class[span->class];
    uint64_t before = report->heap->spans.block_bytes;
    for (uint64_t i = 0; i < class->objects; i++) {
        if (spans_is_free(&report->heap->spans, span, i)) {
            continue;
        }
        uint64_t object = span->range.start + i * class->size;
        spans_report_block(&report->heap->spans, report->visitor, span, object, class->size);
        if (class->size == WORD && is_first_extension(report->heap, object)) {
            WALK_PUSH(&report->heap->spans, held, object);
        }
    }
    /* All its objects rest in caches. */
    if (report->heap->spans.block_bytes == before) {
        report->visitor->free_pages(report->visitor->context, span->range, FREE_KEPT);
    }
}

/* The index pays for all of a region, so a long span is not part of one. */
static bool is_lone(const struct span *span)
{
    return span->class == 0 && bytes_of(span) > MAX_SMALL_BYTES;
}

static void report_lone(struct report *report, const struct span *span)
{
    const struct heap_visitor *visitor = report->visitor;
    if (span->place != SPAN_IN_USE) {
        visitor->bookkeeping(visitor->context, span->range);
        return;
    }
    visitor->lone_block(visitor->context, span->range, span->range.start, bytes_of(span));
    spans_count_block(&report->heap->spans, span, span->range.start, bytes_of(span));
}

/* Reports the spans that adjoin the one at `first`; returns the position after them. */
static size_t report_run(struct report *report, size_t first)
{
    const struct tcmalloc *heap = report->heap;
    const struct span *spans = heap->spans.list.items;
    if (is_lone(&spans[first])) {
        report_lone(report, &spans[first]);
        return first + 1;
    }
    struct range run = {spans[first].range.start, spans[first].range.start};
    uint64_t sizes = 2 * (uint64_t)WORD; /* its lowest bit is the granule */
    size_t end = first;
    for (;
         end < heap->spans.list.count && spans[end].range.start == run.end && !is_lone(&spans[end]);
         end++) {
        run.end = spans[end].range.end;
        sizes |= heap->class[spans[end].class].size;
    }
    report->visitor->region(report->visitor->context, run, run.start,
                            (unsigned)__builtin_ctzll(sizes), 0);
    for (const struct span *span = &spans[first]; span < &spans[end]; span++) {
        if (span->class != 0) {
            report_objects(report, span);
        } else if (span->place == SPAN_IN_USE) {
            spans_report_block(&report->heap->spans, report->visitor, span, span->range.start,
                               bytes_of(span));
        }
    }
    return end;
}

static void report_free_spans(const struct tcmalloc *heap, const struct heap_visitor *visitor)
{
    /* tcmalloc stops releasing memory at the first free span that covers no whole system page. */
    if (system_page_size() > UINT64_C(1) << heap->page_shift) {
        return;
    }
    for (size_t i = 0; i < heap->spans.list.count; i++) {
        const struct span *span = &heap->spans.list.items[i];
        if (span->place != SPAN_IN_USE) {
            visitor->free_pages(visitor->context, span->range,
                                span->place == SPAN_FREE ? FREE_RECLAIMABLE : FREE_KEPT);
        }
    }
    visitor->describe(visitor->context, (struct heap_traits){.setting = "TCMALLOC_RELEASE_RATE"});
}

/* Returns the bytes in use. */
static uint64_t report_all(struct tcmalloc *heap, const struct heap_visitor *visitor)
{
    struct report report = {heap, visitor};
    ranges_merge(&heap->tables);
    for (size_t i = 0; i < heap->tables.count; i++) {
        visitor->bookkeeping(visitor->context, heap->tables.items[i]);
    }
    for (size_t next = 0; next < heap->spans.list.count;) {
        next = report_run(&report, next);
    }
    spans_report_held(&heap->spans, visitor, heap->image, "tcmalloc");
    report_free_spans(heap, visitor);
    return heap->spans.block_bytes;
}

static enum walk_outcome walk(struct image *image, const struct image_module *module,
                              const struct heap_visitor *visitor, struct walk_totals *totals,
                              struct error *err)
{
    struct tcmalloc heap = {.image = image, .module = module};
    if (!tcmalloc_find_central(&heap)) {
        return WALK_ABSENT;
    }
    heap.out_of_memory = !in_flight_read(&heap.flight, image, module);
    bool ok = tcmalloc_find_tables(&heap, err) && tcmalloc_find_spans(&heap, err) &&
              tcmalloc_read_free_lists(&heap, err);
    if (ok) {
        /* tcmalloc does not count what is in its caches as allocated. */
        *totals = (struct walk_totals){.in_use_bytes = report_all(&heap, visitor)};
    }
    if (heap.out_of_memory || heap.spans.out_of_memory) {
        ok = error_no_memory(err);
    }
    in_flight_free(&heap.flight);
    spans_free(&heap.spans);
    ARRAY_FREE(&heap.tables);
    return ok ? WALK_DONE : WALK_REFUSED;
}

const struct walker walker_tcmalloc = {.name = "tcmalloc", .walk = walk};
