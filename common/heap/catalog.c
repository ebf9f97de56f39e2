#include "common/heap/catalog.h"

void catalog_free(struct heap_catalog *catalog)
{
    for (size_t i = 0; i < catalog->modules.count; i++) {
        memory_free(catalog->modules.items[i].path);
        memory_free(catalog->modules.items[i].build_id);
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        memory_free(catalog->types.items[i].name);
    }
    for (size_t i = 0; i < catalog->threads.count; i++) {
        struct heap_thread *thread = &catalog->threads.items[i];
        for (size_t frame = 0; frame < thread->frames.count; frame++) {
            memory_free(thread->frames.items[frame].name);
        }
        ARRAY_FREE(&thread->frames);
        memory_free(thread->name);
    }
    for (size_t i = 0; i < catalog->roots.count; i++) {
        memory_free(catalog->roots.items[i].name);
    }
    ARRAY_FREE(&catalog->modules);
    ARRAY_FREE(&catalog->types);
    ARRAY_FREE(&catalog->threads);
    ARRAY_FREE(&catalog->roots);
    ARRAY_FREE(&catalog->pointers);
}

const struct heap_module *catalog_find_module(const struct heap_catalog *catalog, uint64_t address)
{
    size_t rank = ARRAY_RANK(&catalog->modules, address);
    return rank > 0 && address < catalog->modules.items[rank - 1].end
               ? &catalog->modules.items[rank - 1]
               : NULL;
}
