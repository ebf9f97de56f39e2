/* In Microsoft's ABI, the word before a vtable points to a locator, and that to the type's name. */
#include "common/heap/rtti.h"

#include <string.h>

#include "common/text.h"

enum {
    SIGNATURE_64_BITS = 1,
    NAME_OFFSET = 16,
    MAX_NAME_BYTES = 4096
};

/* The last three count from the start of the module. */
struct locator {
    uint32_t signature;
    uint32_t offset_in_object;
    uint32_t constructor_offset;
    uint32_t type;
    uint32_t hierarchy;
    uint32_t self;
};

static size_t readable_bytes(const struct image *image, struct range module, uint64_t address)
{
    const struct mapping *mapping = maps_find(&image->maps, address);
    if (!range_holds(module, address) || mapping == NULL || !mapping->readable) {
        return 0;
    }
    const struct mapping *next = maps_find(&image->maps, mapping->end);
    return min_u64(next != NULL && next->readable ? next->end : mapping->end, module.end) - address;
}

static const char *decorated_name(const struct image *image, uint64_t vtable)
{
    const struct image_module *found = image_find_module(image, vtable);
    struct range module = found != NULL ? found->range : (struct range){0};
    uint64_t slot = vtable - HEAP_WORD_BYTES;
    if (readable_bytes(image, module, slot) < HEAP_WORD_BYTES ||
        readable_bytes(image, module, peek_word(slot)) < sizeof(struct locator)) {
        return NULL;
    }
    struct locator locator;
    memcpy(&locator, peek_pointer(peek_word(slot)), sizeof locator);
    if (locator.signature != SIGNATURE_64_BITS || locator.offset_in_object != 0 ||
        module.start + locator.self != peek_word(slot)) {
        return NULL;
    }
    uint64_t address = module.start + locator.type + NAME_OFFSET;
    size_t room = min_u64(readable_bytes(image, module, address), MAX_NAME_BYTES);
    const char *name = peek_pointer(address);
    return room > 0 && memchr(name, '\0', room) != NULL && text_starts_with(name, ".?A") ? name
                                                                                         : NULL;
}

/* ".?AVSession@net@@" becomes "N3net7SessionE". False for a template or another special name. */
static bool translate(const char *name, struct buffer *out)
{
    const char *first = name + strlen(".?AV");
    if (strlen(name) <= strlen(".?AV@@") || !text_ends_with(name, "@@")) {
        return false;
    }
    buffer_printf(out, "N");
    for (const char *end = name + strlen(name) - 2; end > first;) {
        const char *mark = memrchr(first, '@', (size_t)(end - first));
        const char *part = mark != NULL ? mark + 1 : first;
        int length = (int)(end - part);
        if (text_starts_with(part, "?A0x")) {
            buffer_printf(out, "12_GLOBAL__N_1");
        } else if (length > 0 && part[0] != '?' && (part[0] < '0' || part[0] > '9')) {
            buffer_printf(out, "%d%.*s", length, length, part);
        } else {
            return false;
        }
        end = part - 1;
    }
    buffer_printf(out, "E");
    return !out->failed;
}

const char *rtti_native_name(const struct image *image, uint64_t vtable)
{
    const char *name = decorated_name(image, vtable);
    struct buffer translated = {0};
    return name != NULL && translate(name, &translated) ? translated.data : name;
}
