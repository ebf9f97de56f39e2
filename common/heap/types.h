/* The C++ types of blocks, from the vtable that an object begins with and the RTTI beside it.
 * Stripping a program removes neither. A runtime's own types come before them. For a snapshot;
 * never freed.
 */
#pragma once

#include "common/heap/heap.h"
#include "common/id_map.h"

struct type_table {
    const struct image *image;
    const struct layouts *layouts;
    ARRAY(struct heap_type) list; /* names are mangled; entry 0 is for all other blocks */
    struct id_map by_vtable;      /* to the type plus one */
    struct id_map by_name;        /* the same, from the address of the name */
    struct id_map by_site;        /* the same, from a type and a site */
    struct range no_module;
    uint64_t recent_word;
    uint32_t recent_type;
    bool failed;
};

bool types_open(struct type_table *types, const struct heap *heap, struct error *err);
uint32_t types_look_up(struct type_table *types, uint64_t first_word);

static inline uint32_t types_of_block(struct type_table *types, struct block_ref block)
{
    uint32_t described = types->layouts != NULL ? layouts_of(types->layouts, block)->type : 0;
    if (described != 0) {
        return described;
    }
    uint64_t word = peek_word(block.address);
    if (word != types->recent_word) {
        types->recent_type = word % HEAP_WORD_BYTES == 0 ? types_look_up(types, word) : 0;
        types->recent_word = word;
    }
    return types->recent_type;
}

/* The same, but a block that the profiler has sampled gets a type with its allocation stack. */
uint32_t types_with_origin(struct type_table *types, struct block_ref block);
