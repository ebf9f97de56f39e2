/* Steps through the frames of HotSpot's generated code on x86-64, on the thread that runs them.
 *
 * The JVM frees no code, method or class while a frame of it is on a stack, so all that is read
 * here holds still. Nothing here locks or allocates.
 */
#pragma once

#include "common/runtimes/jvm/hotspot.h"

enum {
    JAVA_CODE_HEAPS = 4
};

struct java_position {
    uint64_t return_address;
    uint64_t sp;
    uint64_t fp;
};

/* One frame on the stack. It stands for no method if it is a stub's, and for several if they were
 * inlined. */
struct java_frame {
    const struct hotspot *vm;
    struct checked *memory;
    struct lasting_pages *lasting; /* for `memory`, once a frame is beyond doubt */
    struct range code;             /* from java_frame_code() */
    /* These are read at the first frame, and kept for its callers. */
    struct range interpreter;
    uint64_t call_stub;
    struct code_heap {
        struct range range;
        uint64_t map;
        uint64_t shift;
    } heaps[JAVA_CODE_HEAPS];
    /* The rest is of this frame. */
    struct java_position caller; /* its return address is 0 if it is unknown */
    uint64_t method;             /* the one that is left, unless there is a scope */
    int64_t index;
    uint64_t identity; /* of its compiled code, which no later code at that address has; or 0 */
    uint64_t scopes;
    uint64_t metadata;
    uint32_t scope; /* the next one's offset, or 0 */
};

/* Where all generated code lies. It is empty until the JVM can run Java, and then stays. */
struct range java_frame_code(const struct hotspot *vm, struct checked *memory);
/* The first four members must be set. `is_first` says that native code returns to it. False
 * unless this is a frame that can be read. */
bool java_frame_read(struct java_frame *frame, const struct java_position *at, bool is_first);

struct java_place {
    uint64_t method;
    int64_t index;
    uint64_t key; /* the same only for the same place, however long the JVM runs; or 0 */
};

/* Gives its next method, innermost first. */
bool java_frame_next(struct java_frame *frame, struct java_place *place);
