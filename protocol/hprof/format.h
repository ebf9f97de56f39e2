/* The numbers of the HPROF format, and the names that docs/hprof.md gives a native heap in it. */
#pragma once

#include "common/units.h"

#define HPROF_MAGIC "JAVA PROFILE 1.0.2"

/* Strings that nothing refers to: the version of our mapping, and "START END BIAS BUILD_ID PATH"
 * of each module, so that a dump written without symbols can be given them later. */
#define HPROF_VERSION_STRING "hpcmd/format 1"
#define HPROF_MODULE_PREFIX "hpcmd/module "

/* After those, one for each way in which the dump is partial. */
#define HPROF_NOTE_PREFIX "hpcmd/note "

#define HPROF_GLOBAL_PREFIX "global/"
#define HPROF_MAPPING_PREFIX "mapping/"
#define HPROF_UNTYPED "malloc"
/* Stands in a class's name between the type and the function that allocated its blocks. */
#define HPROF_SITE_MARK " @ "
#define HPROF_BLOCK "hpcmd/Block"
#define HPROF_TAIL "hpcmd/ArrayTail"
#define HPROF_LEAKED "hpcmd/Leaked"
#define HPROF_HUGE_ARRAY "[Lhpcmd/HugeBlock;"
#define HPROF_ROOTS_ARRAY "[Lhpcmd/Roots;"
#define HPROF_FRAME_ARRAY "[Lhpcmd/Frame;"
#define HPROF_REGISTERS_ARRAY "[Lhpcmd/Registers;"
#define HPROF_TLS_ARRAY "[Lhpcmd/TLS;"

#define HPROF_HUGE_BYTES GIB

enum {
    HPROF_ID_BYTES = 8,
    HPROF_INSTANCE_HEADER_BYTES = 16, /* what readers charge an object besides its fields */
    HPROF_ARRAY_HEADER_BYTES = 24,
    HPROF_TAIL_WORDS = 6,
    HPROF_EMPTY_TRACE = 1,
};

enum hprof_tag {
    HPROF_STRING = 0x01,
    HPROF_LOAD_CLASS = 0x02,
    HPROF_FRAME = 0x04,
    HPROF_TRACE = 0x05,
    HPROF_SEGMENT = 0x1c,
    HPROF_HEAP_END = 0x2c,
};

enum hprof_subtag {
    HPROF_ROOT_JAVA_FRAME = 0x03,
    HPROF_ROOT_STICKY_CLASS = 0x05,
    HPROF_ROOT_THREAD_OBJECT = 0x08,
    HPROF_CLASS_DUMP = 0x20,
    HPROF_INSTANCE_DUMP = 0x21,
    HPROF_OBJECT_ARRAY = 0x22,
    HPROF_PRIMITIVE_ARRAY = 0x23,
};

enum hprof_type {
    HPROF_OBJECT = 2,
    HPROF_BOOLEAN = 4,
    HPROF_CHAR = 5,
    HPROF_BYTE = 8,
    HPROF_INT = 10,
    HPROF_LONG = 11,
};
