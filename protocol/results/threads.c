#include "common/heap/progress.h"
#include "common/heap/stacks.h"
#include "common/runtimes/frames/mixed.h"
#include "protocol/results/results.h"
#include "protocol/runtime_frame.h"

static const char *state_name(char letter)
{
    switch (letter) {
    case 'R':
        return "running";
    case 'S':
        return "sleeping";
    case 'D':
        return "uninterruptible";
    case 'T':
    case 't':
        return "stopped";
    default:
        return "other";
    }
}

static void put_frame(void *frames, uint64_t address, const char *name)
{
    json_t *frame = json_push_object(frames);
    json_put_address(frame, "address", address);
    if (name != NULL) {
        runtime_frame_put(frame, address, name);
    }
}

/* `mixer` may be NULL. */
static bool put_thread(json_t *item, const struct image *image, struct mixer *mixer,
                       const struct host_thread *thread)
{
    struct stack stack;
    stacks_unwind(image, thread, &stack);
    json_put_figure(item, "tid", (uint64_t)thread->proc_tid);
    /* A core file has neither the threads' names nor their states. */
    if (thread->state != '\0') {
        json_put_text(item, "name", thread->name);
        json_put_text(item, "state", state_name(thread->state));
    }
    json_put_flag(item, "complete", stack.complete);
    json_t *frames = json_put_array(item, "frames");
    if (mixer != NULL) {
        stack.complete = mixed_visit(mixer, thread, &stack, put_frame, frames);
        json_put_flag(item, "complete", stack.complete);
    }
    for (size_t i = 0; mixer == NULL && i < stack.depth; i++) {
        put_frame(frames, stack.frames[i].pc, NULL);
    }
    return stack.complete;
}

bool results_threads(struct image *image, const json_t *params, json_t *result, struct error *err)
{
    (void)params;
    (void)err;
    /* The image's notes so far are about leaks, so they are dropped. */
    buffer_free(&image->notes);
    json_t *list = json_put_array(result, "threads");
    struct mixer *mixer = mixed_open(image);
    size_t cut = 0;
    for (size_t i = 0; i < image->threads->list.count; i++) {
        const struct host_thread *thread = &image->threads->list.items[i];
        if (!thread->is_agent && !thread->is_gone) {
            bool is_complete = put_thread(json_push_object(list), image, mixer, thread);
            cut += is_complete ? 0 : 1;
        }
        progress_report(0, 100, i, image->threads->list.count);
    }
    mixed_close(mixer);
    if (cut > 0) {
        json_put_note(result,
                      "%zu of the stacks end early: in code without unwind tables, after %d "
                      "frames, or because the thread's registers could not be read",
                      cut, STACK_MAX_FRAMES);
    }
    results_put_modules(result, image);
    return true;
}
