/* The numbers of the HPROF format, and the names that docs/hprof.md gives a native heap in it. */
#pragma once

#include "common/units.h"

#define HPROF_MAGIC "JAVA PROFILE 1.0.2"

/* The first string names the version of our mapping. */
#define HPROF_VERSION_PREFIX "hpcmd/format "
#define HPROF_FIRST_VERSION '1'
#define HPROF_VERSION '2'

#define HPROF_GLOBAL_PREFIX "global/"
#define HPROF_MAPPING_PREFIX "mapping/"
#define HPROF_UNTYPED "malloc"
/* Stands in a class's name between the type and the function that allocated its blocks. */
#define HPROF_SITE_MARK " @ "
#define HPROF_BLOCK "hpcmd/Block"
#define HPROF_TAIL "hpcmd/ArrayTail"
#define HPROF_ANNEX "hpcmd/Annex"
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
    HPROF_MAX_NAME_BYTES = 8191,
};

/* The fields of one object of the annex. The first says how many of the other bytes are used. */
enum {
    ANNEX_BYTES = 1024,
    ANNEX_HEADER_BYTES = 8,
    ANNEX_DATA_BYTES = ANNEX_BYTES - ANNEX_HEADER_BYTES,
};

/* An item is a tag, LEB128 numbers and, if the last of them is a length, so many bytes. */
enum annex_tag {
    /* These come before the first block. */
    ANNEX_CLASS = 'K',      /* id, the type of its blocks, and their size or 0 for an array */
    ANNEX_SYMBOL = 'S',     /* address, how far into the symbol that is, size, length of the name */
    ANNEX_DEMANGLED = 'D',  /* 1 if the types' names are */
    ANNEX_ORIGIN = 'O',     /* of the next type that debug information added; see hprof_names */
    ANNEX_DEBUG_INFO = 'G', /* the number of a module that had it */
    ANNEX_OWNERS = 'J',     /* length of JSON with the owner tree */
    ANNEX_CATALOG = 'C',    /* length of a part of a capture that announces blocks but has none */
    /* The items about a block come before the next block. The first names it. */
    ANNEX_BLOCK = 'B',      /* its address less that of the last such block */
    ANNEX_TEXT_BLOCK = 'X', /* the same, for a block that starts as text does */
    ANNEX_MOVE = 'M',       /* the word in whose place a pointer stands, and its own word */
    ANNEX_INSIDE = 'I',     /* pointers skipped, and how far the next points into its target */
    ANNEX_TYPE = 'T',       /* its type, where that is not its class's */
    ANNEX_END = 'E',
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
