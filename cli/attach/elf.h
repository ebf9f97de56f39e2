/* The questions that an attach asks of ELF files. */
#pragma once

#include <stdint.h>

#include "common/buffer.h"

struct elf_kind {
    bool is_native;
    bool has_loader;
};

struct agent_file {
    struct buffer image;     /* only what the loader maps */
    char needed_version[32]; /* the newest of glibc's that it refers to */
};

struct elf_kind elf_read_kind(int fd);
/* True also if the file has no table that could tell. */
bool elf_may_export(int fd, const char *symbol);
/* `image` is a library as it is mapped at `base`, laid out like its file. An absent name leaves its
 * address alone; one that has no address gets 1. */
bool elf_find_in_image(struct buffer *image, uint64_t base, const char *const *names,
                       uint64_t *addresses, size_t count);
/* Free file->image whatever the result. */
bool elf_read_agent(const char *path, struct agent_file *file, struct error *err);
