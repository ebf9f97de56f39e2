#include "common/heap/coverage.h"

#include <string.h>

#include "common/allocators/glibc/glibc.h"
#include "common/allocators/signatures.h"
#include "common/allocators/walker.h"
#include "common/heap/modules.h"
#include "common/heap/pages.h"
#include "common/heap/progress.h"
#include "common/os/residency.h"
#include "common/os/subject.h"
#include "common/text.h"

static const struct signature *const signatures[] = {
    &signature_jemalloc, &signature_tcmalloc, &signature_google_tcmalloc, &signature_mimalloc};

static uint64_t count_anonymous(struct residency *residency, const struct maps *smaps,
                                struct range range)
{
    uint64_t bytes = 0;
    for (const struct mapping *mapping = NULL;
         range.start < range.end && (mapping = maps_find(smaps, range.start)) != NULL;
         range.start = mapping->end) {
        if (mapping_is_anonymous(mapping)) {
            bytes += residency_count_bytes(
                residency, (struct range){range.start, min_u64(range.end, mapping->end)});
        }
    }
    return bytes;
}

static bool holds_anything(struct range range)
{
    for (uint64_t at = range.start; at < range.end; at += HEAP_WORD_BYTES) {
        if (peek_word(at) != 0) {
            return true;
        }
    }
    return false;
}

/* A core does not tell which pages were resident, but one that is not all zeros was, or in swap. */
static uint64_t count_written(const struct image *image, const root_list *roots)
{
    struct pages pages;
    pages_open(&pages, true);
    uint64_t bytes = 0;
    for (const struct root_range *root = roots->items; root < roots->items + roots->count; root++) {
        struct range rest = root->range;
        struct range page;
        while (!heap_is_of_thread(root->kind) && pages_next_run(&pages, &rest, 1, &page)) {
            const struct mapping *mapping = maps_find(&image->maps, page.start);
            if (mapping != NULL && mapping_is_anonymous(mapping) && holds_anything(page)) {
                bytes += page.end - page.start;
            }
        }
    }
    pages_close(&pages);
    return bytes;
}

/* The roots are all that is neither the allocator's nor the agent's. */
static uint64_t count_unexamined(const struct image *image, const root_list *roots,
                                 const range_list *tracked)
{
    struct maps smaps = {0};
    struct error unknown;
    if (!subject_read_maps(&smaps, "smaps", &unknown)) {
        maps_free(&smaps);
        return FIGURE_UNKNOWN;
    }
    struct residency residency;
    residency_open(&residency, &smaps);
    residency.looks_ahead = tracked->count > 0;
    uint64_t bytes = 0;
    for (const struct root_range *root = roots->items; root < roots->items + roots->count; root++) {
        struct range rest = root->range;
        struct range part;
        while (!heap_is_of_thread(root->kind) && ranges_next_gap(tracked, &rest, &part)) {
            bytes += count_anonymous(&residency, &smaps, part);
        }
        progress_report(0, 0, 0, 1);
    }
    bool is_sure =
        residency_is_sure(&residency, bytes) && image->missing_anonymous_bytes != FIGURE_UNKNOWN;
    residency_close(&residency);
    maps_free(&smaps);
    return is_sure ? bytes + image->missing_anonymous_bytes : FIGURE_UNKNOWN;
}

static bool exports(const struct image_module *module, const struct signature *signature)
{
    for (const char *const *symbol = signature->symbols; *symbol != NULL; symbol++) {
        if (modules_defines(module, *symbol)) {
            return true;
        }
    }
    return false;
}

bool coverage_has_room_for_jemalloc(const struct image_module *module)
{
    uint64_t data_bytes = 0;
    for (size_t i = 0; i < module->header_count; i++) {
        struct range data = modules_data(module, i);
        data_bytes += data.end - data.start;
    }
    /* The root of jemalloc's tree is a global of at least this size. */
    return data_bytes >= 64 * KIB;
}

/* Every allocator maps memory, and few other modules do. */
bool coverage_may_hide_allocator(const struct image_module *module)
{
    return (modules_imports(module, "mmap") || modules_imports(module, "mmap64") ||
            modules_defines(module, "mmap")) &&
           !modules_is_agent(module);
}

static void add_unlisted(struct coverage *coverage, const char *allocator,
                         const struct image_module *module)
{
    coverage_add_unlisted(coverage,
                          (struct heap_name){allocator, text_base_name(module->path), module});
}

static void examine(struct coverage *coverage, const struct image *image,
                    const struct image_module *module, bool is_listed, bool by_messages)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        const struct signature *signature = signatures[i];
        if (is_listed && strcmp(signature->allocator, coverage->listed[0].name.allocator) == 0) {
            continue;
        }
        if (exports(module, signature) ||
            (by_messages && modules_find_text(image, module, signature->message) != 0)) {
            add_unlisted(coverage, signature->allocator, module);
        }
    }
}

static bool is_name_of(const struct heap_name *name, const char *allocator,
                       const struct image_module *module)
{
    return name->home == module && strcmp(name->allocator, allocator) == 0;
}

static bool is_named(const struct coverage *coverage, const char *allocator,
                     const struct image_module *module)
{
    for (size_t i = 0; i < coverage->unlisted_count; i++) {
        if (is_name_of(&coverage->unlisted[i].name, allocator, module)) {
            return true;
        }
    }
    return is_name_of(&coverage->listed[0].name, allocator, module);
}

/* A static program has its C library's malloc beside the one that it brings, and musl keeps its own
 * under a preloaded one. */
static void find_beside(struct coverage *coverage, const struct image *image,
                        const struct image_module *module, bool is_static)
{
    for (const struct walker *const *walker = walkers; *walker != NULL; walker++) {
        if ((*walker)->is_in != NULL && !is_named(coverage, (*walker)->name, module) &&
            (*walker)->is_in(image, module)) {
            add_unlisted(coverage, (*walker)->name, module);
        }
    }
    if (is_static && glibc_adopt(image, module)) {
        add_unlisted(coverage, "glibc", module);
    }
}

uint64_t coverage_count_unexamined(const struct image *image, const root_list *roots,
                                   const range_list *tracked)
{
    return subject_is_core() ? count_written(image, roots)
                             : count_unexamined(image, roots, tracked);
}

const struct image_module *coverage_find_serving(const struct image *image)
{
    struct loader loader;
    modules_read_loader(image, &loader);
    const struct image_module *module = modules_first_to_define(image, &loader, "malloc");
    ARRAY_FREE(&loader.link_maps);
    return module != NULL ? module : image_find_module(image, image->program_headers);
}

/* A search for an allocator's messages reads files, so it is made only if much memory is
 * unexamined. For a module with few globals, that must also be a tenth of what is listed. */
void coverage_find_others(struct coverage *coverage, const struct image *image)
{
    struct heap_name *first = &coverage->listed[0].name;
    bool is_some = coverage->unexamined_bytes >= COVERAGE_MUCH_BYTES;
    bool is_much = is_some && coverage->unexamined_bytes >= coverage->listed[0].bytes / 10;
    struct loader loader;
    modules_read_loader(image, &loader);
    const struct image_module *glibc = modules_first_to_define(image, &loader, GLIBC_SYMBOL);
    /* A tracer's malloc() may come first, and hand on to glibc's. */
    const struct image_module *listed = strcmp(first->allocator, "glibc") == 0
                                            ? glibc
                                            : modules_first_to_define(image, &loader, "malloc");
    ARRAY_FREE(&loader.link_maps);
    if (first->home == NULL && listed != NULL) {
        *first = (struct heap_name){first->allocator, text_base_name(listed->path), listed};
    }
    listed = first->home;
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        bool is_listed = listed != NULL ? module == listed : modules_defines(module, "malloc");
        bool is_worth_it = is_much || (is_some && coverage_has_room_for_jemalloc(module));
        /* A static program imports nothing. */
        bool may_be_static = glibc == NULL && range_holds(module->range, image->program_headers);
        examine(coverage, image, module, is_listed,
                is_worth_it && module != glibc &&
                    (may_be_static || coverage_may_hide_allocator(module)));
        bool is_home = listed != NULL && is_listed;
        if (glibc == NULL && strcmp(first->allocator, "glibc") != 0 &&
            (is_home || text_starts_with(text_base_name(module->path), "ld-musl"))) {
            find_beside(coverage, image, module, is_home && !modules_imports(module, "mmap"));
        }
        /* dlmopen() loads a second one, which has a heap of its own. */
        if (glibc != NULL && module != glibc && modules_defines(module, GLIBC_SYMBOL)) {
            add_unlisted(coverage, "glibc", module);
        }
    }
    if (glibc != NULL && glibc != listed && strcmp(first->allocator, "glibc") != 0 &&
        glibc_adopt(image, glibc)) {
        add_unlisted(coverage, "glibc", glibc);
    }
}

const char *coverage_identify(const struct image *image, const struct image_module *module,
                              bool by_messages)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (exports(module, signatures[i]) ||
            (by_messages && modules_find_text(image, module, signatures[i]->message) != 0)) {
            return signatures[i]->allocator;
        }
    }
    return NULL;
}
