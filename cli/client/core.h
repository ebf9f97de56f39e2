/* A core file as a target. It is foreign input; docs/cores.md says what is made of a partial one.
 */
#pragma once

#include "common/error.h"

struct source_target;

enum core_likeness {
    CORE_UNLIKE,  /* no regular file, or neither ELF nor compressed */
    CORE_PROGRAM, /* an ELF file of another kind */
    CORE_GZIPPED, /* gzip, of something else */
    CORE_PACKED,  /* compressed in another way, and not seen to hold a core */
    CORE_CERTAIN,
};

/* Reads only the start of the file. */
enum core_likeness core_recognize(const char *path);
/* Unpacks the core if need be, and finds its modules' files where cli/symbols/places.h says.
 * `path` must last. NULL on failure. */
struct source_target *core_open(const char *path, struct error *err);
