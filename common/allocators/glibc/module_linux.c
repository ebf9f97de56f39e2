/* Finds glibc's heap from its module alone: in a source, or where another allocator serves malloc()
 * and a library that was opened with RTLD_DEEPBIND still calls glibc's.
 */
#include <string.h>
#include <sys/syscall.h>

#include "common/allocators/glibc/glibc.h"
#include "common/allocators/walker.h"
#include "common/heap/modules.h"

/* libc.so prints this when it is run. A static program does not have it. */
#define VERSION_LEAD "release version "

static char version[16];
static uint64_t break_page_end;

static void read_version(const struct image *image, const struct image_module *module)
{
    uint64_t lead =
        modules_defines(module, GLIBC_SYMBOL) ? modules_find_text(image, module, VERSION_LEAD) : 0;
    memset(version, 0, sizeof version);
    if (lead != 0) {
        peek_copy(version, lead + strlen(VERSION_LEAD), sizeof version - 1);
    }
    size_t length = strspn(version, "0123456789.");
    version[length > 0 && version[length - 1] == '.' ? length - 1 : length] = '\0';
}

const char *glibc_adopted_version(void)
{
    return version[0] != '\0' ? version : NULL;
}

static bool is_program_break(uint64_t address)
{
    return align_up(address, system_page_size()) == break_page_end;
}

bool glibc_adopt(const struct image *image, const struct image_module *module)
{
    read_version(image, module);
    struct glibc_home home = {.version = glibc_adopted_version(),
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
    if (tls.start == tls.end && !modules_defines(module, GLIBC_SYMBOL)) {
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

/* glibc takes no lock until a process has a second thread. */
static bool has_lone_user(const struct image *image, const struct image_module *module)
{
    const struct host_thread *thread = image->threads->list.items;
    if (image->threads->list.count != 1 || !thread->seized) {
        return false;
    }
    long call = cpu_syscall(&thread->registers);
    return range_holds(module->range, cpu_pc(&thread->registers)) &&
           (call == -1 || call == SYS_brk || call == SYS_mmap || call == SYS_mremap ||
            call == SYS_munmap);
}

/* Nothing kept the threads out of this heap, as is done for the one that serves malloc(). */
static bool check_at_rest(const struct image *image, const struct image_module *module,
                          struct error *err)
{
    arena_list arenas = {0};
    const struct glibc_layout *layout = glibc_layout(err);
    bool ok = layout != NULL && arena_list_all(layout, &arenas, err);
    bool is_changing = has_lone_user(image, module);
    for (size_t i = 0; ok && i < arenas.count; i++) {
        /* An arena begins with its lock. */
        is_changing = is_changing || peek_int(arenas.items[i]) != 0;
    }
    ARRAY_FREE(&arenas);
    return ok && (!is_changing ||
                  error_set(err, ERROR_BUSY, "a thread may have been changing it; try again"));
}

static enum walk_outcome walk_library(struct image *image, const struct image_module *module,
                                      const struct heap_visitor *visitor,
                                      struct walk_totals *totals, struct error *err)
{
    size_t libraries = 0;
    for (size_t i = 0; i < image->modules.count; i++) {
        libraries += modules_defines(&image->modules.items[i], GLIBC_SYMBOL) ? 1 : 0;
    }
    if (!modules_defines(module, GLIBC_SYMBOL)) {
        return WALK_ABSENT;
    }
    if (libraries > 1) {
        error_set(err, ERROR_UNSUPPORTED,
                  "the mapped blocks of two copies of glibc cannot be told apart");
        return WALK_REFUSED;
    }
    if (!glibc_adopt(image, module)) {
        return WALK_ABSENT;
    }
    return check_at_rest(image, module, err) && glibc_walk(image, visitor, totals, err)
               ? WALK_DONE
               : WALK_REFUSED;
}

const struct walker walker_glibc = {.name = "glibc", .walk = walk_library};
