#include "cli/sources/jemalloc.h"

#include <ctype.h>
#include <stdio.h>

#include "common/text.h"

enum {
    VERSION_BYTES = 80
};

#define MAX_SEARCHED_BYTES (128 * MIB) /* of one segment */

static const struct jemalloc_copy *walked;

static const struct jemalloc_copy *copy_of(const struct allocator *self)
{
    return (const struct jemalloc_copy *)self;
}

static bool explain(const struct jemalloc_copy *copy, struct error cause, struct error *err)
{
    if (cause.code != ERROR_UNSUPPORTED) {
        *err = cause;
        return false;
    }
    error_set(err, ERROR_UNSUPPORTED, "the heap of jemalloc in %s cannot be read: %s",
              text_base_name(copy->found.module->path), cause.message);
    return error_hint(err, "maps and threads work with any allocator");
}

/* jemalloc's version is the output of `git describe --long`, such as "5.3.0-0-g54eaed1d8b56". */
static bool is_version(const char *text)
{
    int length = 0;
    (void)sscanf(text, "5.%*1[0-9].%*1[0-9]-%*[0-9]-g%*[0-9a-f]%n", &length);
    return length > 0 && text[length] == '\0';
}

/* Returns false on finding two different versions, since in a program one may be some other
 * library's. */
static bool find_version_in(struct range range, char version[VERSION_BYTES])
{
    for (uint64_t at = range.start; at < range.end; at += PEEK_VIEW_BYTES - VERSION_BYTES) {
        size_t size = min_u64(PEEK_VIEW_BYTES, range.end - at);
        const char *bytes = peek_view(at, size);
        const char *end = bytes + size;
        while ((bytes = memmem(bytes + 1, (size_t)(end - bytes - 1), "5.", 2)) != NULL) {
            /* It may follow a constant that is no text, but is not the end of a longer text. */
            if (isgraph((unsigned char)bytes[-1]) ||
                memchr(bytes, '\0', min_u64((size_t)(end - bytes), VERSION_BYTES)) == NULL ||
                !is_version(bytes)) {
                continue;
            }
            if (version[0] != '\0' && strcmp(version, bytes) != 0) {
                return false;
            }
            snprintf(version, VERSION_BYTES, "%s", bytes);
        }
    }
    return true;
}

/* The text lasts until the next call. */
static const char *find_version(const struct allocator *self)
{
    static char version[VERSION_BYTES];
    const struct jemalloc_copy *copy = copy_of(self);
    version[0] = '\0';
    for (size_t i = 0; i < copy->found.module->header_count; i++) {
        const ElfW(Phdr) *segment = &copy->found.module->headers[i];
        uint64_t start = copy->found.module->bias + segment->p_vaddr;
        uint64_t size = min_u64(segment->p_filesz, MAX_SEARCHED_BYTES);
        /* Constants lie among the code only where that starts the file. */
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) == 0 &&
            ((segment->p_flags & PF_X) == 0 || segment->p_offset == 0) &&
            maps_cover(&copy->found.image->maps, start, size) &&
            !find_version_in((struct range){start, start + size}, version)) {
            return NULL;
        }
    }
    return version[0] != '\0' ? version : NULL;
}

static bool read_stats(const struct allocator *self, struct heap_stats *stats, struct error *err)
{
    const struct jemalloc_copy *copy = copy_of(self);
    struct error cause = copy->failure;
    return (copy->found.arenas.count > 0 && jemalloc_add_up(&copy->found, stats, &cause)) ||
           explain(copy, cause, err);
}

static bool walk_heap(struct image *image, const struct heap_visitor *visitor,
                      struct walk_totals *totals, struct error *err)
{
    struct error cause = walked->failure;
    (void)image;
    return (walked->found.arenas.count > 0 &&
            jemalloc_walk_found(&walked->found, visitor, totals, &cause)) ||
           explain(walked, cause, err);
}

bool jemalloc_adopt(struct jemalloc_copy *copy, struct image *image,
                    const struct image_module *module, bool serves_malloc)
{
    jemalloc_forget(&copy->found);
    *copy = (struct jemalloc_copy){.allocator = {.name = "jemalloc",
                                                 .version = find_version,
                                                 .read_stats = read_stats,
                                                 .walk = serves_malloc ? walk_heap : NULL},
                                   .found = {.image = image, .module = module}};
    if (!jemalloc_search(&copy->found, &copy->failure)) {
        jemalloc_forget(&copy->found);
    }
    walked = serves_malloc ? copy : walked;
    return copy->found.arenas.count > 0;
}
