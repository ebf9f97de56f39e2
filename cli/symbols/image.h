/* The names and source positions in one module's file. Addresses are the process's. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/heap/catalog.h"

enum {
    LINES_MAX_DEPTH = 32
};

/* The strings last as long as the image. What is unknown is NULL or 0. */
struct source_frame {
    const char *function; /* may be mangled */
    const char *file;
    uint64_t line;
};

struct image;

/* NULL unless a file with the module's build id is found. The module's strings must last. */
struct image *image_open(pid_t pid, const struct heap_module *module);
/* Whether image_open() would find the file without the process. */
bool image_is_present(const struct heap_module *module);
/* Takes NULL too. */
void image_close(struct image *image);
/* Appends the name, which may be mangled, of the function or variable that covers `address`. */
bool image_find_symbol(struct image *image, uint64_t address, struct buffer *name, uint64_t *start,
                       uint64_t *size);
/* Innermost first; the last is the function that was not inlined. */
size_t image_find_source(struct image *image, uint64_t address,
                         struct source_frame frames[LINES_MAX_DEPTH]);

/* From malloc(), or NULL if the name is not mangled. */
char *image_demangle(const char *mangled);
char *image_demangle_type(const char *mangled);
