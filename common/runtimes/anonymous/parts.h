/* The parts of the anonymous memory that belong to a language's runtime. */
#pragma once

#include <stdint.h>

struct regions;

enum anonymous_part {
    PART_JAVA_HEAP,
    PART_METASPACE,
    PART_CODE_CACHE,
    PART_V8_HEAP,
    PART_GO_HEAP,
    PART_PYTHON_OBJECTS,
    ANONYMOUS_PARTS
};

/* As in `anonymous_parts[].name`. */
static inline const char *anonymous_part_name(enum anonymous_part part)
{
    static const char *const names[ANONYMOUS_PARTS] = {[PART_JAVA_HEAP] = "Java heap",
                                                       [PART_METASPACE] = "Java metaspace",
                                                       [PART_CODE_CACHE] = "Java code cache",
                                                       [PART_V8_HEAP] = "V8 heap",
                                                       [PART_GO_HEAP] = "Go heap",
                                                       [PART_PYTHON_OBJECTS] = "Python objects"};
    return names[part];
}

struct anonymous_parts {
    uint64_t bytes[ANONYMOUS_PARTS]; /* 0 where a part is absent or cannot be known */
};

/* What each part has resident in the anonymous regions. The process may be running. */
struct anonymous_parts anonymous_parts_measure(const struct regions *regions);
