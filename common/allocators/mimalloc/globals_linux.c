/* Finds mimalloc among a module's variables, by the block sizes in its main heap's queues. */
#include <elf.h>
#include <string.h>

#include "common/allocators/mimalloc/walk.h"
#include "common/allocators/probe.h"
#include "common/heap/modules.h"

enum {
    PROBED_BIN = 11,
    PROBED_BIN_BYTES = 112, /* its block size */
    /* mi_option_desc_t */
    OPTION_NUMBER = 12,
    OPTION_NAME = 16,
    OPTION_BYTES = 32
};

bool mi_can_read(const struct image *image, uint64_t address, uint64_t size)
{
    return address % MI_WORD == 0 && probe_has_memory(image, address, size, PROBE_PRIVATE);
}

bool mi_has_queues(const struct image *image, uint64_t address, uint64_t queue_bytes)
{
    static const uint8_t words[] = {1, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40};
    if (!mi_can_read(image, address, MI_QUEUES * queue_bytes)) {
        return false;
    }
    for (size_t bin = 0; bin < COUNT_OF(words); bin++) {
        if (peek_word(address + (bin + 1) * queue_bytes - MI_WORD) !=
            (uint64_t)words[bin] * MI_WORD) {
            return false;
        }
    }
    return true;
}

/* The part of a segment that has initial values, less the constants at its start. */
static struct range initialized_data(const struct image_module *module, size_t segment)
{
    const module_header *header = &module->headers[segment];
    struct range data = modules_data(module, segment);
    data.end = min_u64(data.end, data.start + header->p_filesz);
    for (header = module->headers; header < module->headers + module->header_count; header++) {
        uint64_t start = module->bias + header->p_vaddr;
        if (header->p_type == PT_GNU_RELRO && start <= data.start) {
            data.start = max_u64(data.start, align_up(start + header->p_memsz, MI_WORD));
        }
    }
    return data;
}

/* Without RELRO, the constant heap that new threads start with is found too, and comes first. */
uint64_t mi_find_queues(const struct image *image, const struct image_module *module,
                        uint64_t *queue_bytes)
{
    uint64_t found = 0;
    for (size_t i = 0; i < module->header_count; i++) {
        struct range data = initialized_data(module, i);
        if (data.start >= data.end || !mi_can_read(image, data.start, data.end - data.start)) {
            continue;
        }
        for (uint64_t at = data.start; at + MI_WORD <= data.end; at += MI_WORD) {
            if (peek_word(at) != PROBED_BIN_BYTES) {
                continue;
            }
            for (uint64_t size = MI_QUEUE_BYTES_2; size <= MI_QUEUE_BYTES_3; size += MI_WORD) {
                uint64_t queues = at + MI_WORD - (PROBED_BIN + 1) * size;
                if (mi_has_queues(image, queues, size)) {
                    found = queues;
                    *queue_bytes = size;
                }
            }
        }
    }
    return found;
}

static bool is_option(const struct mi_walk *walk, uint64_t entry, uint32_t number)
{
    return mi_can_read(walk->image, entry, OPTION_BYTES) &&
           peek_int(entry + OPTION_NUMBER) == number &&
           range_holds(walk->module->range, peek_word(entry + OPTION_NAME));
}

static bool has_name(const struct mi_walk *walk, uint64_t entry, const char *name)
{
    uint64_t text = peek_word(entry + OPTION_NAME);
    size_t size = strlen(name) + 1;
    return probe_has_memory(walk->image, text, size, PROBE_PRIVATE) &&
           memcmp(peek_view(text, size), name, size) == 0;
}

void mi_find_options(struct mi_walk *walk)
{
    for (size_t i = 0; i < walk->module->header_count; i++) {
        struct range data = initialized_data(walk->module, i);
        if (data.start >= data.end ||
            !mi_can_read(walk->image, data.start, data.end - data.start)) {
            continue;
        }
        for (uint64_t at = data.start + OPTION_BYTES; at + OPTION_BYTES <= data.end;
             at += MI_WORD) {
            if (peek_int(at + OPTION_NUMBER) == 1 && is_option(walk, at, 1) &&
                is_option(walk, at - OPTION_BYTES, 0) && has_name(walk, at, "show_stats")) {
                walk->options = at - OPTION_BYTES;
                return;
            }
        }
    }
}

bool mi_read_option(const struct mi_walk *walk, const char *name, int64_t *value)
{
    uint64_t entry = walk->options;
    for (uint32_t number = 0; is_option(walk, entry, number); number++, entry += OPTION_BYTES) {
        if (has_name(walk, entry, name)) {
            *value = (int64_t)peek_word(entry);
            return true;
        }
    }
    return false;
}
