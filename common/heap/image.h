/* A process that holds still: its memory map, modules and threads. Its memory is read through
 * peek.h. In the agent it is a snapshot, and in the CLI a source.
 */
#pragma once

#include "common/heap/catalog.h"
#include "common/heap/threads.h"
#include "common/os/maps.h"

struct image_module {
    struct range range;
    uint64_t bias;
    const char *path;
    const module_header *headers;
    size_t header_count;
    char build_id[HEAP_BUILD_ID_DIGITS + 1];
};

struct image;

/* What the running profiler knows of the blocks. */
struct origins {
    uint64_t interval_bytes;
    /* The id of the block's stack; 0 if it is no sample. */
    uint32_t (*site_of)(uint64_t address);
    /* Adds that stack's frames to `type`. */
    bool (*add_frames)(const struct image *image, uint32_t site, struct heap_type *type);
};

struct image {
    struct maps maps;
    ARRAY(struct image_module) modules; /* by address */
    const struct host_threads *threads;
    uint64_t program_headers;      /* AT_PHDR */
    range_list agent_memory;       /* merged, and of the same moment as `maps` */
    address_list agent_threads;    /* their pointers */
    const struct origins *origins; /* NULL unless the profiler's record can be read */
    /* Resident anonymous memory of the host that the image lacks, such as MADV_DONTFORK. */
    uint64_t missing_anonymous_bytes;
    /* Memory marked MADV_WIPEONFORK that shows zeros in place of what the host has there. */
    ARRAY(struct range) wiped;
    struct buffer notes; /* a line for each way in which what was read is partial */
};

/* Fills in `maps`, `modules` and `agent_memory`. It takes no lock of the loader's, which a thread
 * that the snapshot lacks may hold. */
bool image_read(struct image *image, const struct host_threads *threads, struct error *err);
const struct image_module *image_find_module(const struct image *image, uint64_t address);
/* From a module whose range, bias and headers are filled in. */
void image_read_build_id(struct image_module *module);
/* Linux only. The thread-local data of all modules. */
uint64_t image_sum_tls(const struct image *image);
void image_note(struct image *image, const char *format, ...) PRINTF_LIKE(2, 3);

/* The id of the stack that the profiler saw the block being allocated from, or 0. */
static inline uint32_t image_site_of(const struct image *image, uint64_t address)
{
    return image->origins != NULL ? image->origins->site_of(address) : 0;
}
