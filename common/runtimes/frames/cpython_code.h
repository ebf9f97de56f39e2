/* The function, file and line that a Python frame is at. Nothing here locks or allocates. */
#pragma once

#include "common/runtimes/frames/cpython.h"
#include "common/runtimes/frames/frame.h"

/* `index` counts instructions of two bytes, and is negative before the first. False if the object
 * is not whole. */
bool cpython_code_describe(const struct cpython *python, struct checked *memory, uint64_t code,
                           int64_t index, struct frame_text *text);
