#include "cli/sources/glibc.h"

#include "common/allocators/glibc/glibc.h"
#include "common/text.h"

#define LIBRARY_SYMBOL "gnu_get_libc_version"
/* libc.so prints this when it is run. A static program does not have it. */
#define VERSION_LEAD "release version "

static char version[16];
static uint64_t break_page_end;

const struct image_module *glibc_find_library(const struct image *image,
                                              const struct loader *loader)
{
    const struct image_module *found = modules_first_to_define(image, loader, LIBRARY_SYMBOL);
    if (found != NULL) {
        return found;
    }
    for (size_t i = 0; i < image->modules.count; i++) {
        if (modules_defines(&image->modules.items[i], LIBRARY_SYMBOL)) {
            return &image->modules.items[i];
        }
    }
    /* A core whose libc.so is not at hand has its data, but not its symbols. */
    for (size_t i = 0; i < image->modules.count; i++) {
        const char *name = text_base_name(image->modules.items[i].path);
        if (text_starts_with(name, "libc.so.6") || text_starts_with(name, "libc-2.")) {
            return &image->modules.items[i];
        }
    }
    return NULL;
}

static void read_version(const struct image *image, const struct image_module *module)
{
    uint64_t lead = modules_defines(module, LIBRARY_SYMBOL)
                        ? modules_find_text(image, module, VERSION_LEAD)
                        : 0;
    memset(version, 0, sizeof version);
    if (lead != 0) {
        peek_copy(version, lead + strlen(VERSION_LEAD), sizeof version - 1);
    }
    size_t length = strspn(version, "0123456789.");
    version[length > 0 && version[length - 1] == '.' ? length - 1 : length] = '\0';
}

static const char *get_version(const struct allocator *self)
{
    (void)self;
    return version[0] != '\0' ? version : NULL;
}

static bool is_program_break(uint64_t address)
{
    return align_up(address, system_page_size()) == break_page_end;
}

bool glibc_adopt(const struct image *image, const struct image_module *module)
{
    read_version(image, module);
    struct glibc_home home = {.version = get_version(&allocator_glibc),
                              .is_program_break = is_program_break};
    struct range tls = modules_static_tls(module);
    for (size_t i = 0; i < module->header_count; i++) {
        const ElfW(Phdr) *segment = &module->headers[i];
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) != 0 &&
            segment->p_filesz > home.data.end - home.data.start && segment->p_filesz <= GIB &&
            maps_cover(&image->maps, start, segment->p_filesz)) {
            home.data = (struct range){start, start + segment->p_filesz};
        } else if (segment->p_type == PT_TLS &&
                   range_holds(module->range, image->program_headers)) {
            tls = tls_of_program(segment->p_memsz, max_u64(segment->p_align, 1));
        }
    }
    /* Without its relocations, libc's thread-local data may be anywhere in that of all modules. */
    if (tls.start == tls.end && !modules_defines(module, LIBRARY_SYMBOL)) {
        tls = tls_of_program(min_u64(image->threads->tls_bytes, MIB), sizeof(uint64_t));
    }
    home.tls = (struct range){tls.start - tls_block_of(0), tls.end - tls_block_of(0)};
    for (size_t i = 0; i < image->maps.list.count; i++) {
        const struct mapping *mapping = &image->maps.list.items[i];
        break_page_end = strcmp(mapping->path, "[heap]") == 0 ? mapping->end : break_page_end;
    }
    glibc_describe(home);
    struct error unknown;
    return glibc_layout(&unknown) != NULL;
}

const struct allocator allocator_glibc = {
    .name = "glibc",
    .version = get_version,
    .read_stats = glibc_read_stats,
    .scan = glibc_scan,
    .end_scan = glibc_end_scan,
    .survey = glibc_survey,
    .walk = glibc_walk,
};
