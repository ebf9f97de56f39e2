/* Reads the modules and the memory of a process that runs on, and may unmap either at any moment.
 * All goes through a pipe, so nothing here faults; dynamic.h and checked.h load directly.
 */
#pragma once

#include "common/heap/peek.h"
#include "common/os/maps.h"

enum {
    READER_LINE_BYTES = 256,
    READER_LINES = 8,
    READER_DATA_SEGMENTS = 4
};

struct reader {
    const struct maps *smaps;
    struct peek_pipe pipe;
    struct reader_line {
        uint64_t address;
        uint64_t last_use;
        uint8_t bytes[READER_LINE_BYTES];
    } lines[READER_LINES];
    uint64_t uses;
};

struct reader_module {
    struct range range;
    uint64_t bias;
    uint64_t hash_table, symbols, names;
    struct range data[READER_DATA_SEGMENTS];
};

bool reader_open(struct reader *reader, const struct maps *smaps);
void reader_close(struct reader *reader);

/* What cannot be read gives zeros, and false. */
bool reader_copy(struct reader *reader, void *out, uint64_t address, size_t size);
uint64_t reader_word(struct reader *reader, uint64_t address);
/* Whether this string, of less than 64 bytes, is at `address`. */
bool reader_has_text(struct reader *reader, uint64_t address, const char *text);

/* False unless an ELF module with exports starts at `start`. */
bool reader_open_module(struct reader *reader, uint64_t start, struct reader_module *module);
/* The address of what the module exports under this name, or 0. */
uint64_t reader_export(struct reader *reader, const struct reader_module *module, const char *name);
/* Gives `visit` each global that points to anonymous memory outside the module, last first, until
 * it returns true. */
void reader_scan_globals(struct reader *reader, const struct reader_module *module,
                         bool (*visit)(void *context, uint64_t pointer), void *context);
