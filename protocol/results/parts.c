/* Members that several results have. */
#include "common/text.h"
#include "protocol/modules.h"
#include "protocol/results/results.h"

static void put_name(json_t *result, const struct allocator *allocator)
{
    json_t *object = json_put_object(result, "allocator");
    json_put_text(object, "name", allocator->name);
    if (allocator != allocator_active() && allocator->module != NULL) {
        json_put_text(object, "module", allocator->module);
    }
    if (allocator->version != NULL && allocator->version(allocator) != NULL) {
        json_put_text(object, "version", allocator->version(allocator));
    }
}

void results_put_allocator(json_t *result)
{
    put_name(result, allocator_active());
}

json_t *results_add_other_allocator(json_t *result, const struct allocator *allocator)
{
    json_t *part = json_push_object_to(result, "other_allocators");
    put_name(part, allocator);
    return part;
}

void results_put_modules(json_t *result, const struct image *image)
{
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        modules_put(result,
                    &(struct heap_module){module->range.start, module->range.end, module->bias,
                                          (char *)module->path, (char *)module->build_id});
    }
}

static json_t *push_heap(json_t *list, struct heap_name name)
{
    json_t *entry = json_push_object(list);
    json_put_text(entry, "allocator", name.allocator);
    if (name.module != NULL) {
        json_put_text(entry, "module", name.module);
    }
    return entry;
}

void results_put_coverage(json_t *result, const struct heap *heap)
{
    const struct coverage *coverage = &heap->coverage;
    bool is_partial = coverage->unlisted_count > 0 ||
                      strstr(buffer_text(&heap->image->notes), COVERAGE_NOTE "partial: ") != NULL;
    const char *if_walked = is_partial ? "partial" : "complete";
    json_put_text(result, "coverage", heap->is_complete ? if_walked : heap->sampling);
    if (!heap->is_complete && heap->listed_percent >= 0) {
        json_put_real(result, "coverage_percent", heap->listed_percent);
        json_put_figure(result, "heap_in_use_bytes", heap->totals.in_use_bytes);
    }
    json_put_figure(result, "unexamined_bytes", coverage->unexamined_bytes);
    json_t *heaps = json_put_array(result, "heaps");
    for (size_t i = 0; i < coverage->listed_count; i++) {
        json_t *listed = push_heap(heaps, coverage->listed[i].name);
        json_put_figure(listed, "blocks", coverage->listed[i].blocks);
        json_put_figure(listed, "bytes", coverage->listed[i].bytes);
    }
    json_t *others = coverage->unlisted_count > 0 ? json_put_array(result, "unlisted_heaps") : NULL;
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        push_heap(others, coverage->unlisted[i].name);
    }
}

void results_put_notes(json_t *result, struct image *image)
{
    char *cursor = image->notes.data;
    for (char *note = text_next_line(&cursor); note != NULL; note = text_next_line(&cursor)) {
        json_put_note(result, "%s", note);
    }
    buffer_free(&image->notes);
}
