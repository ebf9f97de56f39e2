#include "common/heap/thread_locals.h"

/* No debug information is read here that could name them. */
bool thread_locals_find(const struct image *image, const struct image_module *module,
                        struct thread_locals *locals)
{
    (void)image;
    (void)module;
    (void)locals;
    return false;
}

uint64_t thread_locals_address(const struct image *image, struct thread_locals locals,
                               const struct host_thread *thread)
{
    (void)image;
    (void)locals;
    (void)thread;
    return 0;
}
