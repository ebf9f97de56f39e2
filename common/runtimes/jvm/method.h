/* The class, name, file and line of a Java method. Nothing here locks or allocates. */
#pragma once

#include "common/runtimes/frames/frame.h"
#include "common/runtimes/jvm/hotspot.h"

enum {
    METHOD_NO_INDEX = -2 /* -1 is HotSpot's index for the entry of a method */
};

/* Reads a number of a CompressedReadStream, and moves `at` on. */
uint32_t method_read_number(const struct hotspot *vm, struct checked *memory, uint64_t *at);
/* Empty for a native method. */
struct range method_bytecodes(const struct hotspot *vm, struct checked *memory, uint64_t method);
/* `index` is that of a bytecode. False if this is no method. */
bool method_describe(const struct hotspot *vm, struct checked *memory, uint64_t method,
                     int64_t index, struct frame_text *text);
