#include "common/heap/types.h"

#include <string.h>

#include "common/heap/rtti.h"

static bool is_in_module(const struct image *image, uint64_t address, uint64_t size)
{
    const struct mapping *mapping =
        image_find_module(image, address) != NULL ? maps_find(&image->maps, address) : NULL;
    return mapping != NULL && mapping->readable && maps_cover(&image->maps, address, size);
}

/* The type_info that precedes the functions of a whole object's vtable, or 0. */
static uint64_t type_info_of(const struct image *image, uint64_t vtable)
{
    /* An offset other than 0 marks the vtable of a base class in the middle of an object. */
    if (vtable % 8 != 0 || !is_in_module(image, vtable - 16, 16) || peek_word(vtable - 16) != 0) {
        return 0;
    }
    uint64_t type_info = peek_word(vtable - 8);
    return type_info % 8 == 0 && is_in_module(image, type_info, 16) ? type_info : 0;
}

/* Where the name is, without its end; empty if there is none. */
static struct range name_of(const struct image *image, uint64_t type_info)
{
    uint64_t address = type_info != 0 ? peek_word(type_info + 8) : 0;
    if (!is_in_module(image, address, 1)) {
        return (struct range){0};
    }
    size_t room = maps_find(&image->maps, address)->end - address;
    size_t length = peek_length(address, room);
    /* GCC marks the names of types that are local to a file with a star. */
    bool has_star = *(const char *)peek_view(address, 1) == '*';
    return length > 1 && length < room
               ? (struct range){address + (has_star ? 1 : 0), address + length}
               : (struct range){0};
}

static struct range mangled_name(const struct image *image, uint64_t vtable)
{
    /* A type_info is itself an object, of one of the runtime's own classes. */
    static const char runtime[] = "N10__cxxabiv1";
    size_t length = sizeof runtime - 1;
    uint64_t type_info = type_info_of(image, vtable);
    struct range kind =
        name_of(image, type_info != 0 ? type_info_of(image, peek_word(type_info)) : 0);
    bool is_type = kind.end - kind.start >= length &&
                   memcmp(peek_view(kind.start, length), runtime, length) == 0;
    return name_of(image, is_type ? type_info : 0);
}

static uint32_t intern(struct type_table *types, struct range name)
{
    uint64_t *known = id_map_slot(&types->by_name, name.start);
    if (known != NULL && *known == 0) {
        const char *text = peek_keep(name.start, name.end - name.start + 1);
        if (text != NULL && ARRAY_PUSH(&types->list, (struct heap_type){.name = (char *)text})) {
            *known = types->list.count;
        }
    }
    types->failed = types->failed || known == NULL || *known == 0;
    return types->failed ? 0 : (uint32_t)(*known - 1);
}

static uint32_t identify(struct type_table *types, uint64_t vtable)
{
    struct range name = mangled_name(types->image, vtable);
    const char *native = name.start == 0 ? rtti_native_name(types->image, vtable) : NULL;
    if (native != NULL) {
        name = peek_expose(native, strlen(native));
    }
    return name.start != 0 ? intern(types, name) : 0;
}

bool types_open(struct type_table *types, const struct heap *heap, struct error *err)
{
    *types = (struct type_table){.image = heap->image, .layouts = heap->layouts};
    bool ok = ARRAY_PUSH(&types->list, (struct heap_type){.name = (char *)""});
    for (size_t i = 1; ok && heap->layouts != NULL && i < heap->layouts->types.count; i++) {
        ok = ARRAY_PUSH(&types->list, heap->layouts->types.items[i]);
    }
    return ok || error_no_memory(err);
}

uint32_t types_look_up(struct type_table *types, uint64_t first_word)
{
    /* Most first words point into the heap, as the one before did. */
    if (range_holds(types->no_module, first_word)) {
        return 0;
    }
    const struct image *image = types->image;
    size_t rank = ARRAY_RANK(&image->modules, first_word);
    uint64_t gap_start = rank > 0 ? image->modules.items[rank - 1].range.end : 0;
    if (first_word >= gap_start) {
        types->no_module = (struct range){gap_start, rank < image->modules.count
                                                         ? image->modules.items[rank].range.start
                                                         : UINT64_MAX};
        return 0;
    }
    uint64_t *known = id_map_slot(&types->by_vtable, first_word);
    if (known == NULL) {
        types->failed = true;
        return 0;
    }
    if (*known == 0) {
        *known = 1 + (uint64_t)identify(types, first_word);
    }
    return (uint32_t)(*known - 1);
}

uint32_t types_with_origin(struct type_table *types, struct block_ref block)
{
    uint32_t plain = types_of_block(types, block);
    uint32_t site = image_site_of(types->image, block.address);
    if (site == 0) {
        return plain;
    }
    uint64_t *known = id_map_slot(&types->by_site, (uint64_t)plain << 32 | site);
    if (known != NULL && *known == 0) {
        struct heap_type type = types->list.items[plain];
        type.small_sizes = 0;
        type.has_large = false;
        if (types->image->origins->add_frames(types->image, site, &type) &&
            ARRAY_PUSH(&types->list, type)) {
            *known = types->list.count;
        }
    }
    types->failed = types->failed || known == NULL || *known == 0;
    return types->failed ? plain : (uint32_t)(*known - 1);
}
