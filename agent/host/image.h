/* A process that holds still: its memory map, modules and threads. Its memory is read through
 * peek.h. A snapshot is the only kind so far.
 */
#pragma once

#include "agent/host/threads.h"
#include "common/heap/catalog.h"
#include "common/os/maps.h"

struct image_module {
    struct range range;
    uint64_t bias;
    const char *path;
    const module_header *headers;
    size_t header_count;
    char build_id[HEAP_BUILD_ID_DIGITS + 1];
};

struct image {
    struct maps maps;
    ARRAY(struct image_module) modules; /* by address */
    const struct host_threads *threads;
    /* Resident anonymous memory of the host that the image lacks, such as MADV_DONTFORK. */
    uint64_t missing_anonymous_bytes;
    /* Memory marked MADV_WIPEONFORK that shows zeros in place of what the host has there. */
    ARRAY(struct range) wiped;
    struct buffer notes; /* a line for each way in which what was read is partial */
};

/* Describes the calling process. It takes no lock of the loader's, which a thread that the
 * snapshot lacks may hold. */
bool image_read(struct image *image, const struct host_threads *threads, struct error *err);
const struct image_module *image_find_module(const struct image *image, uint64_t address);
/* From a module whose range, bias and headers are filled in. */
void image_read_build_id(struct image_module *module);
void image_note(struct image *image, const char *format, ...) PRINTF_LIKE(2, 3);
