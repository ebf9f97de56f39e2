#include "cli/sources/allocators.h"

#include "cli/sources/glibc.h"
#include "cli/sources/jemalloc.h"
#include "common/allocators/glibc/glibc.h"
#include "common/allocators/walker.h"
#include "common/heap/coverage.h"
#include "common/heap/modules.h"
#include "common/text.h"

/* With a prefix, jemalloc reads its settings from a variable such as _RJEM_MALLOC_CONF. */
#define PREFIXED_SETTINGS "_MALLOC_CONF"

enum {
    MAX_OTHERS = 8
};

static struct allocator unreadable;
static struct error why_unreadable;
static const struct allocator *active = &unreadable;
static struct jemalloc_copy active_jemalloc;
static struct jemalloc_copy others[MAX_OTHERS];
static size_t other_count;

const struct allocator *allocator_active(void)
{
    return active;
}

const struct allocator *allocator_other(size_t index)
{
    return index < other_count ? &others[index].allocator : NULL;
}

bool allocators_can_walk(void)
{
    return active->walk != NULL || walker_named(active->name) != NULL;
}

bool allocators_explain_no_walk(struct error *err)
{
    *err = why_unreadable;
    return false;
}

static bool refuse_survey(const struct heap_scan *scan, const struct maps *smaps,
                          struct heap_survey *survey, struct error *err)
{
    (void)scan;
    (void)smaps;
    (void)survey;
    return allocators_explain_no_walk(err);
}

void allocators_give_up(const struct error *cause)
{
    why_unreadable = *cause;
    unreadable = (struct allocator){.name = "unknown", .survey = refuse_survey};
    active = &unreadable;
    other_count = 0;
}

static bool is_jemalloc(const char *name)
{
    return name != NULL && strcmp(name, "jemalloc") == 0;
}

/* Returns the last segment of that type with all those flags, or an empty range. */
static struct range find_segment(const struct image_module *module, uint32_t type, uint32_t flags)
{
    struct range found = {0};
    for (size_t i = 0; i < module->header_count; i++) {
        const ElfW(Phdr) *segment = &module->headers[i];
        uint64_t start = module->bias + segment->p_vaddr;
        if (segment->p_type == type && (segment->p_flags & flags) == flags) {
            found = (struct range){start, start + segment->p_memsz};
        }
    }
    return found;
}

/* Without the module's file, a core has its data, but neither its symbols nor its messages. */
static bool lacks_file(const struct image_module *module)
{
    struct range code = find_segment(module, PT_LOAD, PF_X);
    return code.start < code.end && !peek_is_readable(code.end - 1);
}

/* libc calls malloc() through its table of addresses, which then points into that module. */
static bool is_called_by(const struct image_module *libc, const struct image_module *module)
{
    struct range table = find_segment(libc, PT_GNU_RELRO, 0);
    struct range code = find_segment(module, PT_LOAD, PF_X);
    table.end = min_u64(table.end, table.start + MIB);
    for (uint64_t at = align_up(table.start, WORD); at < table.end; at += WORD) {
        if (peek_is_readable(at) && range_holds(code, peek_word(at))) {
            return true;
        }
    }
    return false;
}

/* The module without a file whose jemalloc serves malloc(), or NULL. */
static const struct image_module *find_nameless_jemalloc(struct image *image,
                                                         const struct image_module *libc)
{
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        if (module == libc || !lacks_file(module)) {
            continue;
        }
        bool may_serve = libc != NULL ? is_called_by(libc, module)
                                      : range_holds(module->range, image->program_headers);
        if (may_serve && jemalloc_adopt(&active_jemalloc, image, module, false)) {
            return module;
        }
    }
    return NULL;
}

/* A static program has no symbols that say who serves malloc(). If glibc's heap is there, it does.
 * Another C library's heap cannot be seen, but is likely beside a jemalloc that has a prefix. */
static void adopt_jemalloc(struct image *image, const struct image_module *module, bool is_static)
{
    if (is_static && glibc_adopt(image, module)) {
        active = &allocator_glibc;
        return;
    }
    if (is_static && modules_find_text(image, module, PREFIXED_SETTINGS) != 0) {
        image_note(image,
                   COVERAGE_NOTE "partial: this jemalloc has a prefix, and the blocks of the "
                                 "C library's malloc are not listed");
    }
    jemalloc_adopt(&active_jemalloc, image, module, true);
    active = &active_jemalloc.allocator;
}

static const char *identify(const struct image *image, const struct image_module *module,
                            bool is_libc)
{
    const char *name = coverage_identify(image, module, !is_libc);
    for (const struct walker *const *walker = walkers; name == NULL && !is_libc && *walker != NULL;
         walker++) {
        if ((*walker)->is_in != NULL && (*walker)->is_in(image, module)) {
            name = (*walker)->name;
        }
    }
    return name;
}

static bool walk_nothing(struct image *image, const struct heap_visitor *visitor,
                         struct walk_totals *totals, struct error *err)
{
    (void)image;
    (void)visitor;
    (void)err;
    *totals = (struct walk_totals){0};
    return true;
}

/* A program that keeps all its data in a second allocator may never have called glibc's. */
static void adopt_glibc(const struct image *image)
{
    static struct allocator untouched;
    struct error unknown;
    active = &allocator_glibc;
    if (glibc_layout(&unknown) != NULL || !glibc_is_untouched()) {
        return;
    }
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        if (coverage_identify(image, module, coverage_may_hide_allocator(module)) != NULL) {
            untouched = allocator_glibc;
            untouched.walk = walk_nothing;
            active = &untouched;
            return;
        }
    }
}

static void find_active(struct image *image)
{
    struct loader loader;
    modules_read_loader(image, &loader);
    const struct image_module *program = image_find_module(image, image->program_headers);
    const struct image_module *libc = glibc_find_library(image, &loader);
    const struct image_module *serving = modules_first_to_define(image, &loader, "malloc");
    ARRAY_FREE(&loader.link_maps);
    bool is_static = serving == NULL && libc == NULL;
    if (serving == NULL) {
        serving = libc != NULL ? libc : program;
    }
    const char *name = serving != NULL ? identify(image, serving, serving == libc) : NULL;
    const struct image_module *jemalloc =
        is_jemalloc(name) ? serving : find_nameless_jemalloc(image, libc);
    if (jemalloc != NULL) {
        adopt_jemalloc(image, jemalloc, is_static);
        return;
    }
    struct error cause;
    /* A tracer's malloc() may come first, and hand on to glibc's. A static program that has glibc's
     * heap has any other allocator in second place. */
    if ((name == NULL || is_static) && serving != NULL &&
        (glibc_adopt(image, libc != NULL ? libc : serving) || serving == libc)) {
        adopt_glibc(image);
        return;
    }
    if (name != NULL && strcmp(name, "musl") == 0) {
        error_set(&cause, ERROR_UNSUPPORTED, "malloc is served by musl, which keeps no figures");
    } else if (name != NULL) {
        error_set(&cause, ERROR_UNSUPPORTED,
                  "malloc is served by %s, whose %s hpcmd can read only with its agent", name,
                  walker_named(name) != NULL ? "figures" : "heap");
    } else {
        error_set(&cause, ERROR_UNSUPPORTED, "%s has no allocator that hpcmd knows",
                  serving != NULL ? text_base_name(serving->path) : "the process");
    }
    error_hint(&cause, "maps and threads work with any allocator");
    allocators_give_up(&cause);
    unreadable.name = name != NULL ? name : unreadable.name;
}

static bool may_have_jemalloc(const struct image *image, const struct image_module *module)
{
    return coverage_has_room_for_jemalloc(module) &&
           (lacks_file(module) || is_jemalloc(coverage_identify(image, module, true)));
}

void allocators_identify(struct image *image)
{
    other_count = 0;
    find_active(image);
    for (size_t i = 0; i < image->modules.count && other_count < MAX_OTHERS; i++) {
        const struct image_module *module = &image->modules.items[i];
        bool is_active =
            active == &active_jemalloc.allocator && module == active_jemalloc.found.module;
        if (is_active || !may_have_jemalloc(image, module) ||
            !jemalloc_adopt(&others[other_count], image, module, false)) {
            continue;
        }
        others[other_count++].allocator.module = text_base_name(module->path);
    }
}
