/* What the files of the HPROF writer share. */
#pragma once

#include "protocol/hprof/stream.h"
#include "protocol/hprof/writer.h"

/* In the order of their ids. */
enum fixed_class {
    CLASS_OBJECT,
    CLASS_CLASS,
    CLASS_LOADER,
    CLASS_STRING,
    CLASS_THREAD,
    CLASS_REFERENCE,
    CLASS_WEAK,
    CLASS_SOFT,
    CLASS_FINAL,
    CLASS_PHANTOM,
    CLASS_BOOLEANS,
    CLASS_CHARS,
    CLASS_FLOATS,
    CLASS_DOUBLES,
    CLASS_BYTES,
    CLASS_SHORTS,
    CLASS_INTS,
    CLASS_LONGS,
    CLASS_NATIVE,
    CLASS_BLOCK,
    CLASS_TAIL,
    CLASS_HUGE,
    CLASS_ROOTS,
    CLASS_FRAME,
    CLASS_REGISTERS,
    CLASS_TLS,
    CLASS_LEAKED,
    CLASS_OBJECTS, /* the first that format 1 lacks */
    CLASS_ANNEX,
    FIXED_CLASSES,
};

enum {
    FIRST_SYNTHETIC_ID = 0x1000,
    FIRST_THREAD_TRACE = 3,
    /* A global with more pointers than this holds them in an array. */
    MAX_STATIC_FIELDS = 256,
    /* Leaked blocks are listed in arrays of at most this length, each linked to the next. */
    LEAK_ARRAY_LENGTH = 1 << 20,
};

/* The raw bytes that the last block is still owed. */
struct owed_contents {
    uint64_t written; /* the next so many go into the file */
    uint64_t ignored; /* then so many have no place in it */
    uint64_t chunk;   /* then a huge block's next chunk starts here */
    uint64_t end;
    bool as_longs;
};

struct recent_class {
    uint64_t id; /* 0 at first */
    uint32_t type;
    uint32_t trace;
};

struct annex {
    struct buffer waiting; /* for the end of the object that is being written */
    size_t used;           /* of the last object's bytes */
    uint64_t block;        /* the address of the last that has items */
};

struct hprof_writer {
    struct hprof_stream stream;
    const struct heap_catalog *catalog;
    const struct hprof_names *names; /* or NULL */
    uint64_t next_id;
    uint64_t next_string;
    ARRAY(uint64_t) type_classes; /* for each type, the id of its first class */
    /* For each size in words, and last for all large blocks: the class of the last such block. */
    struct recent_class recent_classes[HEAP_SMALL_BYTES / HEAP_WORD_BYTES + 2];
    ARRAY(uint64_t) root_holders; /* for each root, the id of its array, or 0 */
    ARRAY(uint64_t) leaks;
    uint64_t leak_holder; /* the id of the one instance of CLASS_LEAKED */
    uint64_t leak_array;
    struct annex annex;
    struct owed_contents owed;
};

static inline uint64_t fixed_class_id(enum fixed_class which)
{
    return FIRST_SYNTHETIC_ID + (uint64_t)HPROF_ID_BYTES * which;
}

static inline bool hprof_is_named(const struct hprof_writer *writer, uint32_t type)
{
    return writer->names != NULL && type >= writer->names->first_type;
}

/* ids.c: an id for an object that is no block, clear of the blocks' addresses. */
uint64_t hprof_new_id(struct hprof_writer *writer);
uint64_t hprof_new_array_id(struct hprof_writer *writer, uint64_t length);
/* The first of `count` ids in a row. */
uint64_t hprof_new_ids(struct hprof_writer *writer, uint64_t count);
/* Writes a string record. */
uint64_t hprof_new_string(struct hprof_writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);

/* classes.c. The caller ends the top-level records with hprof_write_traces() in between. */
struct hprof_classes;
struct hprof_classes *hprof_declare_classes(struct hprof_writer *writer);
/* Frees `classes`. */
void hprof_dump_classes(struct hprof_writer *writer, struct hprof_classes *classes);
/* 0 if the catalog did not announce a block of this type and size. */
uint64_t hprof_class_of(const struct hprof_writer *writer, uint32_t type, uint64_t size);

/* roots.c */
/* Returns the string of the first frame's name; those of the others follow it. */
uint64_t hprof_name_frames(struct hprof_writer *writer);
void hprof_write_traces(struct hprof_writer *writer, uint64_t first_name);
/* The serial of the trace that has the type's allocation stack. */
uint32_t hprof_trace_of(const struct heap_catalog *catalog, uint32_t type);
void hprof_write_roots(struct hprof_writer *writer);
void hprof_add_leak(struct hprof_writer *writer, uint64_t address);
void hprof_end_leaks(struct hprof_writer *writer);

/* annex.c. Items wait until the flush, which must come between two objects. */
void hprof_annex_flush(struct hprof_writer *writer);
void hprof_annex_class(struct hprof_writer *writer, uint64_t class_id, uint32_t type,
                       uint64_t size);
/* These two flush. */
void hprof_annex_catalog(struct hprof_writer *writer);
void hprof_annex_end(struct hprof_writer *writer);
/* The pointer at `offset` stands in the place of word `slot`. */
void hprof_annex_move(struct hprof_writer *writer, const struct heap_block *block, uint64_t slot,
                      uint64_t offset);
void hprof_annex_type(struct hprof_writer *writer, const struct heap_block *block);
/* After the moves, for a block that is text or has pointers into the middle of others. */
void hprof_annex_block(struct hprof_writer *writer, const struct heap_block *block);

/* blocks.c */
void hprof_write_block(struct hprof_writer *writer, const struct heap_block *block,
                       uint64_t class_id);
/* False if these bytes were not owed. */
bool hprof_write_contents(struct hprof_writer *writer, const uint8_t *data, size_t size);
bool hprof_owes_contents(const struct hprof_writer *writer);
