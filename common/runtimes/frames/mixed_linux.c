#include "common/runtimes/frames/mixed.h"

#include "common/runtimes/frames/cpython_walk.h"

struct mixer {
    struct cpython python;
    struct checked memory;
    struct cpython_walk walk;
    struct frame_text text;
};

static bool find_python(struct mixer *mixer, const struct image *image)
{
    for (size_t i = 0; i < image->modules.count; i++) {
        const struct image_module *module = &image->modules.items[i];
        struct dl_phdr_info info = {.dlpi_addr = module->bias,
                                    .dlpi_phdr = module->headers,
                                    .dlpi_phnum = (ElfW(Half))module->header_count};
        struct dynamic tables = dynamic_read(&info);
        if (cpython_find(&mixer->python, &tables, &mixer->memory)) {
            return true;
        }
    }
    return false;
}

struct mixer *mixed_open(struct image *image)
{
    struct mixer *mixer = memory_alloc(sizeof *mixer);
    if (mixer != NULL && find_python(mixer, image)) {
        if (mixer->python.is_known) {
            return mixer;
        }
        cpython_explain(&mixer->python, mixer->text.bytes, sizeof mixer->text.bytes);
        image_note(image, "%s", mixer->text.bytes);
    }
    memory_free(mixer);
    return NULL;
}

void mixed_close(struct mixer *mixer)
{
    memory_free(mixer);
}

/* False if the run has no frame to show. */
static bool visit_run(struct mixer *mixer, mixed_visitor *visit, void *context)
{
    bool has_frames = false;
    while (cpython_walk_next(&mixer->walk, &mixer->text)) {
        visit(context, frame_address(&mixer->text, LANGUAGE_PYTHON), mixer->text.bytes);
        has_frames = true;
    }
    return has_frames;
}

bool mixed_visit(struct mixer *mixer, const struct host_thread *thread, const struct stack *stack,
                 mixed_visitor *visit, void *context)
{
    struct cpython_walk *walk = &mixer->walk;
    cpython_walk_begin(walk, &mixer->python, &mixer->memory,
                       cpython_find_thread(&mixer->python, &mixer->memory, thread->pointer));
    for (size_t i = 0; i < stack->depth; i++) {
        const struct stack_frame *frame = &stack->frames[i];
        struct range extent = {frame->sp, i + 1 < stack->depth ? frame[1].sp : frame->sp};
        if (!cpython_walk_is_due(walk, frame->pc, extent) || !visit_run(mixer, visit, context)) {
            visit(context, frame->pc, NULL);
        }
    }
    /* Python knows its callers even where the native ones are lost. */
    bool is_complete = stack->complete && walk->frame == 0;
    while (walk->frame != 0) {
        visit_run(mixer, visit, context);
    }
    return is_complete && !walk->is_broken;
}
