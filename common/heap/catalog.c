#include "common/heap/catalog.h"

#include "common/text.h"

static void free_frames(frame_list *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        memory_free(frames->items[i].name);
    }
    ARRAY_FREE(frames);
}

bool catalog_copy_type(struct heap_type *copy, const struct heap_type *type)
{
    *copy = (struct heap_type){.name = text_copy(type->name != NULL ? type->name : ""),
                               .traits = type->traits,
                               .entries = type->entries};
    bool ok = copy->name != NULL && ARRAY_RESERVE(&copy->frames, type->frames.count) &&
              ARRAY_RESERVE(&copy->members, type->members.count);
    for (size_t i = 0; ok && i < type->members.count; i++) {
        const struct heap_member *member = &type->members.items[i];
        copy->members.items[copy->members.count++] =
            (struct heap_member){member->offset, text_copy(member->name)};
        ok = copy->members.items[i].name != NULL;
    }
    for (size_t i = 0; ok && i < type->frames.count; i++) {
        const struct heap_frame *frame = &type->frames.items[i];
        copy->frames.items[copy->frames.count++] =
            (struct heap_frame){frame->pc, frame->name != NULL ? text_copy(frame->name) : NULL};
        ok = frame->name == NULL || copy->frames.items[i].name != NULL;
    }
    return ok;
}

void catalog_free_type(struct heap_type *type)
{
    memory_free(type->name);
    free_frames(&type->frames);
    for (size_t i = 0; i < type->members.count; i++) {
        memory_free(type->members.items[i].name);
    }
    ARRAY_FREE(&type->members);
}

void catalog_free(struct heap_catalog *catalog)
{
    for (size_t i = 0; i < catalog->modules.count; i++) {
        memory_free(catalog->modules.items[i].path);
        memory_free(catalog->modules.items[i].build_id);
    }
    for (size_t i = 0; i < catalog->types.count; i++) {
        catalog_free_type(&catalog->types.items[i]);
    }
    for (size_t i = 0; i < catalog->threads.count; i++) {
        free_frames(&catalog->threads.items[i].frames);
        ARRAY_FREE(&catalog->threads.items[i].registers);
        ARRAY_FREE(&catalog->threads.items[i].tls);
        memory_free(catalog->threads.items[i].name);
    }
    for (size_t i = 0; i < catalog->roots.count; i++) {
        memory_free(catalog->roots.items[i].name);
    }
    for (size_t i = 0; i < catalog->notes.count; i++) {
        memory_free(catalog->notes.items[i]);
    }
    ARRAY_FREE(&catalog->notes);
    ARRAY_FREE(&catalog->modules);
    ARRAY_FREE(&catalog->types);
    ARRAY_FREE(&catalog->threads);
    ARRAY_FREE(&catalog->roots);
    ARRAY_FREE(&catalog->pointers);
    id_map_free(&catalog->borrowed);
}

const struct heap_module *catalog_find_module(const struct heap_catalog *catalog, uint64_t address)
{
    size_t rank = ARRAY_RANK(&catalog->modules, address);
    return rank > 0 && address < catalog->modules.items[rank - 1].end
               ? &catalog->modules.items[rank - 1]
               : NULL;
}
