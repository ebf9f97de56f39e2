/* A captured heap as it travels: first a catalog of all but the blocks, then the blocks. */
#pragma once

#include <stdint.h>

#include "common/array.h"
#include "common/error.h"
#include "common/heap/registers.h"
#include "common/id_map.h"
#include "common/units.h"

enum {
    HEAP_WORD_BYTES = 8,
    HEAP_SMALL_BYTES = 512,
    HEAP_BUILD_ID_DIGITS = 64,
};

struct heap_module {
    uint64_t start;
    uint64_t end;
    uint64_t bias; /* an address, less this, is the address in the file */
    char *path;
    char *build_id; /* hex digits; "" if there is none */
};

struct heap_frame {
    uint64_t pc; /* inside the instruction that is running or calling */
    char *name;  /* NULL until names_resolve() */
};

typedef ARRAY(struct heap_frame) frame_list; /* innermost first */

/* Of a type that a language's runtime has described. */
enum {
    TRAIT_OF_RUNTIME = 1, /* its name is not mangled, and its pointers are references */
    TRAIT_PART = 2,       /* it is no object, but belongs to the one that points to it */
    TRAIT_ELEMENTS = 4,   /* the pointers that are no members are its elements */
    TRAIT_DATA = 8,       /* what looks like a pointer in it is most likely none */
    TRAIT_POOLED = 16,    /* its small blocks lie in arenas that are released only as a whole */
    TRAIT_STALE = 32,     /* some of its pointers may be left over */
    TRAITS_END = 64
};

struct heap_member {
    uint64_t offset;
    char *name;
};

/* While the profiler runs, there is one for each C++ type and allocation stack. */
struct heap_type {
    char *name;           /* "" for blocks of no known type; type 0 has neither name nor frames */
    uint64_t small_sizes; /* heap_size_bit() of each size up to HEAP_SMALL_BYTES that occurs */
    bool has_large;
    frame_list frames;
    unsigned traits;
    uint64_t entries;                  /* the length of each of its containers; 0 if unknown */
    ARRAY(struct heap_member) members; /* by offset */
};

/* Where a thread has the thread-local variables of the module that starts at `module`. */
struct heap_tls {
    uint64_t module;
    uint64_t address;
};

struct heap_thread {
    uint64_t tid;
    char *name;
    frame_list frames;
    ARRAY(struct frame_registers) registers; /* of the first so many frames */
    ARRAY(struct heap_tls) tls;
};

enum root_kind {
    ROOT_GLOBAL,
    ROOT_FRAME,
    ROOT_REGISTERS,
    ROOT_TLS,
    ROOT_MAPPING, /* memory that the program mapped itself */
    ROOT_KINDS,
};

/* A word that points into a block. */
struct heap_pointer {
    uint64_t offset; /* from the start of the root or block that holds it */
    uint64_t target; /* the address of the block */
    /* How far into the block it points, if the catalog `has_offsets`; else 0. A damaged capture may
     * give more than the block's size. */
    uint64_t inside;
};

struct heap_root {
    enum root_kind kind;
    uint32_t thread; /* an index, for frames, registers and TLS */
    uint32_t frame;
    uint64_t start;
    char *name; /* for mappings, and for globals after names_resolve(); else "" */
    size_t first_pointer;
    size_t pointer_count;
    /* A global or a frame that a runtime has named. Its `start` then means nothing. */
    bool is_variable;
};

struct heap_catalog {
    ARRAY(struct heap_module) modules; /* by address */
    ARRAY(struct heap_type) types;
    ARRAY(struct heap_thread) threads;
    ARRAY(struct heap_root) roots;
    ARRAY(struct heap_pointer) pointers;
    ARRAY(char *) notes; /* in what ways the capture is partial */
    /* Its keys are the blocks that a thread points to, and that a global or a mapping keeps alive
     * too. It is empty unless the catalog `has_offsets`. */
    struct id_map borrowed;
    uint64_t blocks;
    uint64_t bytes;
    uint64_t lowest; /* no block starts below this, or ends above `highest` */
    uint64_t highest;
    bool has_contents;
    bool has_offsets;  /* see struct heap_pointer */
    bool is_demangled; /* of the types' names; set by names_resolve() */
};

enum reach {
    REACH_LIVE,
    REACH_LEAKED, /* lost, and chosen to lead the lost blocks that it reaches */
    REACH_LEAKED_INDIRECTLY,
};

struct heap_block {
    uint64_t address;
    uint64_t size; /* usable bytes, a multiple of HEAP_WORD_BYTES */
    uint32_t type;
    enum reach reach;
    const struct heap_pointer *pointers; /* by offset; none from a leaked to a live block */
    size_t pointer_count;
    bool is_text; /* whether it starts as text does; false unless the catalog `has_offsets` */
};

/* Receives `begin`, each block by ascending address, and `end`. */
struct heap_consumer {
    /* The catalog has been through names_resolve(), and lives until `end` returns. */
    bool (*begin)(void *context, const struct heap_catalog *catalog, struct error *err);
    bool (*block)(void *context, const struct heap_block *block, struct error *err);
    /* Optional. The bytes of the last block, in whole words; see heap_block_has_contents(). */
    bool (*contents)(void *context, const void *data, size_t size, struct error *err);
    bool (*end)(void *context, struct error *err);
    void *context;
};

/* Copies the name, the frames and the members. Free `copy` whatever the result. */
bool catalog_copy_type(struct heap_type *copy, const struct heap_type *type);
void catalog_free_type(struct heap_type *type);
void catalog_free(struct heap_catalog *catalog);
/* NULL if the address lies in no module. */
const struct heap_module *catalog_find_module(const struct heap_catalog *catalog, uint64_t address);

static inline bool heap_is_of_thread(enum root_kind kind)
{
    return kind != ROOT_GLOBAL && kind != ROOT_MAPPING;
}

static inline uint64_t heap_size_bit(uint64_t small_size)
{
    return UINT64_C(1) << (small_size / HEAP_WORD_BYTES - 1);
}

/* Whether a capture with contents has this block's. HPROF has no place for the others'. */
static inline bool heap_block_has_contents(const struct heap_block *block)
{
    return block->size <= HEAP_SMALL_BYTES || (block->type == 0 && block->pointer_count == 0);
}

/* Starts the note of a heap whose blocks are not all listed. */
#define COVERAGE_NOTE "coverage is "
