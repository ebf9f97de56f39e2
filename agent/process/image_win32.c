#include "common/heap/image.h"

#include "agent/runtime/nt_win32.h"
#include "common/heap/dead_threads.h"
#include "common/text.h"

struct reading {
    struct image *image;
    bool failed;
};

static void add_module(void *context, uint64_t base, const UNICODE_STRING *path)
{
    struct reading *reading = context;
    const IMAGE_NT_HEADERS *headers = nt_headers(base);
    char text[PATH_MAX];
    nt_narrow(path, text, sizeof text);
    struct image_module module = {
        nt_module_range(peek_pointer(base)),  base, text_copy(text), IMAGE_FIRST_SECTION(headers),
        headers->FileHeader.NumberOfSections, ""};
    nt_build_id(base, module.build_id);
    reading->failed =
        reading->failed || module.path == NULL || !ARRAY_PUSH(&reading->image->modules, module);
}

bool image_read(struct image *image, const struct host_threads *threads, struct error *err)
{
    struct reading reading = {image, false};
    image->threads = threads;
    nt_each_module(add_module, &reading);
    ARRAY_SORT(&image->modules, array_compare_keys);
    return (!reading.failed || error_no_memory(err)) && maps_read(&image->maps, NULL, "maps", err);
}

/* Windows frees a thread's stack when the thread ends. */
void dead_threads_each(const struct image *image,
                       void (*visit)(void *context, const struct dead_thread *thread),
                       void *context)
{
    (void)image;
    (void)visit;
    (void)context;
}
