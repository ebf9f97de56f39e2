#include "common/heap/layouts.h"

#include "common/text.h"

struct layouts *layouts_new(const struct block_index *index)
{
    struct layouts *layouts = memory_alloc(sizeof *layouts);
    if (layouts == NULL) {
        return NULL;
    }
    layouts->cells = memory_alloc((index->cells.count + 1) * sizeof *layouts->cells);
    for (size_t i = 0; layouts->cells != NULL && i < index->cells.count; i++) {
        uint64_t starts = index->cells.items[i].starts;
        if (starts != 0) {
            layouts->cells[i] = (struct layout_cell){starts, layouts->blocks, 0};
            layouts->blocks += (uint64_t)__builtin_popcountll(starts);
        }
    }
    layouts->of_block = memory_alloc((layouts->blocks + 1) * sizeof *layouts->of_block);
    if (layouts->cells == NULL || layouts->of_block == NULL ||
        !ARRAY_PUSH(&layouts->list, (struct layout){.words = UINT64_MAX, .end = UINT64_MAX}) ||
        !ARRAY_PUSH(&layouts->types, (struct heap_type){.name = (char *)""})) {
        layouts_free(layouts);
        return NULL;
    }
    return layouts;
}

static bool are_equal(const struct layout *one, const struct layout *other)
{
    return one->words == other->words && one->start == other->start && one->end == other->end &&
           one->type == other->type && one->header_bytes == other->header_bytes &&
           one->is_counted == other->is_counted && one->period == other->period &&
           one->has_links == other->has_links;
}

uint32_t layouts_intern(struct layouts *layouts, struct layout layout)
{
    layout.end = layout.end > LAYOUT_HEAD_BYTES ? align_down(layout.end, HEAP_WORD_BYTES) : 0;
    layout.start = layout.start > LAYOUT_HEAD_BYTES ? align_up(layout.start, HEAP_WORD_BYTES) : 0;
    uint64_t key = layouts_mix(layouts_mix(layouts_mix(0, layout.type), layout.words), layout.end);
    /* Where two layouts share a key, the next key is tried. */
    for (;; key = layouts_mix(key, 1)) {
        uint64_t *number = id_map_slot(&layouts->by_hash, key);
        if (number == NULL || (*number == 0 && !ARRAY_PUSH(&layouts->list, layout))) {
            layouts->failed = true;
            return 0;
        }
        *number = *number != 0 ? *number : layouts->list.count - 1;
        if (are_equal(&layouts->list.items[*number], &layout)) {
            return (uint32_t)*number;
        }
    }
}

char *layouts_keep_text(struct layouts *layouts, const char *text)
{
    char *copy = text_copy(text);
    if (copy == NULL || !ARRAY_PUSH(&layouts->texts, copy)) {
        memory_free(copy);
        layouts->failed = true;
        return (char *)"";
    }
    return copy;
}

void layouts_free(struct layouts *layouts)
{
    if (layouts == NULL) {
        return;
    }
    for (size_t i = 0; i < layouts->types.count; i++) {
        ARRAY_FREE(&layouts->types.items[i].members);
    }
    for (size_t i = 0; i < layouts->texts.count; i++) {
        memory_free(layouts->texts.items[i]);
    }
    memory_free(layouts->cells);
    memory_free(layouts->of_block);
    ARRAY_FREE(&layouts->list);
    id_map_free(&layouts->by_hash);
    ARRAY_FREE(&layouts->types);
    ARRAY_FREE(&layouts->texts);
    ARRAY_FREE(&layouts->variables);
    ARRAY_FREE(&layouts->held);
    ARRAY_FREE(&layouts->garbage);
    memory_free(layouts);
}
