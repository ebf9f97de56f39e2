#include "common/heap/image.h"

#include <stdarg.h>
#include <stdio.h>

const struct image_module *image_find_module(const struct image *image, uint64_t address)
{
    size_t rank = ARRAY_RANK(&image->modules, address);
    return rank > 0 && range_holds(image->modules.items[rank - 1].range, address)
               ? &image->modules.items[rank - 1]
               : NULL;
}

void image_note(struct image *image, const char *format, ...)
{
    char note[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    buffer_printf(&image->notes, "%s\n", note);
}
