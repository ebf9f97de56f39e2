/* The other heaps are looked for once the first is listed, because a search for an allocator that
 * exports nothing pays only where much memory is still unexamined.
 */
#include "common/heap/listing.h"

#include <stdio.h>
#include <string.h>

#include "common/runtimes/python/python.h"
#include "common/text.h"

static enum walk_outcome try_walker(struct heap *heap, const struct walker *walker,
                                    const struct image_module *module, struct walk_totals *totals,
                                    struct error *err)
{
    struct heap_visitor visitor = index_visitor(&heap->index);
    struct index_savepoint before = index_save(&heap->index);
    *totals = (struct walk_totals){0};
    enum walk_outcome outcome = walker->walk(heap->image, module, &visitor, totals, err);
    if (outcome == WALK_DONE && before.regions > 0 && index_has_overlap(&heap->index)) {
        error_set(err, ERROR_UNSUPPORTED, "its memory lies within another heap");
        outcome = WALK_REFUSED;
    }
    if (outcome != WALK_DONE) {
        index_roll_back(&heap->index, before);
    }
    return outcome;
}

enum walk_outcome listing_walk_serving(struct heap *heap, struct error *err)
{
    struct heap_name *name = &heap->coverage.listed[0].name;
    const struct image_module *module = coverage_find_serving(heap->image);
    const struct walker *named = walker_named(name->allocator);
    for (const struct walker *const *walker = walkers; module != NULL && *walker != NULL;
         walker++) {
        if (named != NULL && named != *walker) {
            continue;
        }
        enum walk_outcome outcome = try_walker(heap, *walker, module, &heap->totals, err);
        if (outcome == WALK_DONE) {
            *name = (struct heap_name){(*walker)->name, text_base_name(module->path), module};
            heap->is_complete = true;
        }
        if (outcome != WALK_ABSENT) {
            return outcome;
        }
    }
    return WALK_ABSENT;
}

static const struct image_module *find_module(const struct image *image, const char *name)
{
    for (size_t i = 0; name != NULL && i < image->modules.count; i++) {
        if (strcmp(text_base_name(image->modules.items[i].path), name) == 0) {
            return &image->modules.items[i];
        }
    }
    return NULL;
}

/* For an allocator that is known to be there, though no module's symbols showed it. */
static void add_other(struct heap *heap, const struct allocator *other)
{
    struct coverage *coverage = &heap->coverage;
    struct heap_name name = {other->name, other->module, find_module(heap->image, other->module)};
    bool is_known =
        other->module == NULL && strcmp(coverage->listed[0].name.allocator, other->name) == 0;
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        const struct heap_name *known = &coverage->unlisted[i].name;
        is_known = is_known || (strcmp(known->allocator, other->name) == 0 &&
                                (name.home == NULL || name.home == known->home));
    }
    if (!is_known) {
        coverage_add_unlisted(coverage, name);
    }
}

/* Gives the heap what the index has gained since the one before. */
static void add_listed(struct heap *heap, struct heap_name name)
{
    struct coverage *coverage = &heap->coverage;
    struct listed_heap listed = {name,
                                 heap->index.blocks,
                                 heap->index.bytes,
                                 heap->index.cells.count,
                                 heap->index.held.count,
                                 heap->index.parts.count};
    for (size_t i = 0; i < coverage->listed_count; i++) {
        listed.blocks -= coverage->listed[i].blocks;
        listed.bytes -= coverage->listed[i].bytes;
    }
    coverage->listed[coverage->listed_count++] = listed;
}

static bool list_other(struct heap *heap, struct unlisted_heap *other)
{
    const struct walker *walker = walker_named(other->name.allocator);
    walker = walker != NULL ? walker : python_walker(other->name.allocator);
    struct walk_totals totals;
    struct error cause;
    if (walker == NULL || other->name.home == NULL) {
        return false;
    }
    enum walk_outcome outcome = try_walker(heap, walker, other->name.home, &totals, &cause);
    if (outcome != WALK_DONE) {
        snprintf(other->reason, sizeof other->reason, "%.*s", (int)sizeof other->reason - 1,
                 outcome == WALK_ABSENT ? "it has an unknown layout" : cause.message);
        return false;
    }
    add_listed(heap, other->name);
    /* Beside the profiler's record, the totals say what share of its heap that is. */
    if (heap->is_complete) {
        heap->totals.in_use_bytes = figure_add(heap->totals.in_use_bytes, totals.in_use_bytes);
        heap->totals.cached_bytes = figure_add(heap->totals.cached_bytes, totals.cached_bytes);
    }
    return true;
}

static bool find_roots(struct heap *heap, struct error *err)
{
    heap->roots.count = 0;
    if (!roots_find(heap->image, &heap->index, &heap->roots, err)) {
        return false;
    }
    heap->coverage.unexamined_bytes =
        coverage_count_unexamined(heap->image, &heap->roots, &heap->tracked);
    return true;
}

bool listing_complete(struct heap *heap, struct error *err)
{
    struct coverage *coverage = &heap->coverage;
    if (!index_seal(&heap->index, err)) {
        return false;
    }
    heap_withdraw_own_blocks(heap);
    add_listed(heap, coverage->listed[0].name);
    if (!find_roots(heap, err)) {
        return false;
    }
    coverage_find_others(coverage, heap->image);
    python_find_heaps(coverage, heap->image);
    for (size_t i = 0; allocator_other(i) != NULL; i++) {
        add_other(heap, allocator_other(i));
    }
    size_t left = 0;
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        if (!list_other(heap, &coverage->unlisted[i])) {
            coverage->unlisted[left++] = coverage->unlisted[i];
        }
    }
    /* Even a walk that was taken back may have moved the index's arrays. */
    bool ok = (coverage->unlisted_count == 0 || index_seal(&heap->index, err)) &&
              (coverage->listed_count == 1 || find_roots(heap, err));
    coverage->unlisted_count = left;
    if (ok && heap->is_complete) {
        coverage_check_serving(coverage, heap->image, &heap->index);
    }
    return ok && python_read_objects(heap, err) &&
           (!heap->is_complete || leftovers_find(heap->image, &heap->index, &heap->partial, err));
}

static void append_name(struct buffer *text, struct heap_name name)
{
    buffer_printf(text, "%s", name.allocator);
    if (name.module != NULL) {
        buffer_printf(text, " in %s", name.module);
    }
}

void listing_note_unlisted(const struct heap *heap)
{
    const struct coverage *coverage = &heap->coverage;
    if (coverage->has_more && heap->is_complete) {
        image_note(
            heap->image,
            COVERAGE_NOTE
            "partial: the process has over %d further allocators, and the rest were not examined",
            MAX_OTHER_HEAPS);
    }
    if (coverage->unlisted_count == 0) {
        return;
    }
    struct buffer note = {0};
    buffer_printf(&note, "%sonly ", heap->is_complete ? COVERAGE_NOTE "partial: " : "");
    for (size_t i = 0; i < coverage->listed_count; i++) {
        buffer_printf(&note, "%s%s's", i > 0 ? " and " : "", coverage->listed[i].name.allocator);
    }
    buffer_printf(&note, " blocks are listed, and the process also has");
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        buffer_printf(&note, "%s ", i > 0 ? "," : "");
        append_name(&note, coverage->unlisted[i].name);
    }
    if (coverage->unexamined_bytes != FIGURE_UNKNOWN) {
        buffer_printf(&note, "; %s of anonymous memory is in no listed heap",
                      units_bytes(coverage->unexamined_bytes).text);
    }
    image_note(heap->image, "%s", buffer_text(&note));
    buffer_free(&note);
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        if (coverage->unlisted[i].reason[0] != '\0') {
            append_name(&note, coverage->unlisted[i].name);
            image_note(heap->image, "the heap of %s cannot be walked: %s", buffer_text(&note),
                       coverage->unlisted[i].reason);
            buffer_free(&note);
        }
    }
}
