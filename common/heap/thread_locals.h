/* Where each thread has a module's thread-local variables. */
#pragma once

#include "common/heap/image.h"

/* One of the two is known. */
struct thread_locals {
    uint64_t offset; /* from the thread register, or 0 */
    uint64_t id;     /* in the loader's table of each thread's TLS blocks, or 0 */
};

/* False if the module has none, or their place is not known. */
bool thread_locals_find(const struct image *image, const struct image_module *module,
                        struct thread_locals *locals);
/* Returns 0 if the thread has not used them yet. */
uint64_t thread_locals_address(const struct image *image, struct thread_locals locals,
                               const struct host_thread *thread);
