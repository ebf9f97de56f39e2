#include "cli/sources/allocators.h"

#include "cli/sources/glibc.h"
#include "common/heap/coverage.h"
#include "common/heap/modules.h"
#include "common/text.h"

static struct allocator unreadable;
static struct error why_unreadable;
static const struct allocator *active = &unreadable;

const struct allocator *allocator_active(void)
{
    return active;
}

const struct allocator *allocator_other(size_t index)
{
    (void)index;
    return NULL;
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
}

void allocators_identify(const struct image *image)
{
    struct loader loader;
    modules_read_loader(image, &loader);
    const struct image_module *program = image_find_module(image, image->program_headers);
    const struct image_module *libc = glibc_find_library(image, &loader);
    const struct image_module *serving = modules_first_to_define(image, &loader, "malloc");
    ARRAY_FREE(&loader.link_maps);
    serving = serving != NULL ? serving : libc != NULL ? libc : program;
    const char *name = serving != NULL ? coverage_identify(image, serving, serving != libc) : NULL;
    struct error cause;
    /* A tracer's malloc() may come first, and hand on to glibc's. */
    if (name == NULL && serving != NULL &&
        (glibc_adopt(image, libc != NULL ? libc : serving) || serving == libc)) {
        active = &allocator_glibc;
        return;
    }
    if (name != NULL) {
        error_set(&cause, ERROR_UNSUPPORTED,
                  "malloc is served by %s, whose heap hpcmd can read only with its agent", name);
    } else {
        error_set(&cause, ERROR_UNSUPPORTED, "%s has no allocator that hpcmd knows",
                  serving != NULL ? text_base_name(serving->path) : "the process");
    }
    error_hint(&cause, "maps and threads work with any allocator");
    allocators_give_up(&cause);
    unreadable.name = name != NULL ? name : unreadable.name;
}
