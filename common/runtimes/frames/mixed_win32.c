#include "common/runtimes/frames/mixed.h"

struct mixer *mixed_open(struct image *image)
{
    (void)image;
    return NULL;
}

void mixed_close(struct mixer *mixer)
{
    (void)mixer;
}

bool mixed_visit(struct mixer *mixer, const struct host_thread *thread, const struct stack *stack,
                 mixed_visitor *visit, void *context)
{
    (void)mixer;
    (void)thread;
    (void)stack;
    (void)visit;
    (void)context;
    return false;
}
