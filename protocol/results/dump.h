/* Sends a marked heap as a capture. */
#pragma once

#include "common/heap/heap.h"
#include "common/sink.h"

bool dump_capture(struct heap *heap, uint64_t version, bool with_contents, struct sink sink,
                  struct error *err);
