/* Where a JVM keeps its objects. */
#pragma once

#include "common/range.h"

struct image;

/* The name of the roots that lie there. */
#define JAVA_HEAP_NAME "the Java heap"

/* Linux only. All that is reserved for them; empty unless the image has a HotSpot JVM. */
struct range java_heap_find(const struct image *image);
