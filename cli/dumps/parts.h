/* What the files of the dump reader share. A failure is kept in `input`. */
#pragma once

#include "cli/dumps/input.h"
#include "cli/dumps/reader.h"
#include "common/id_map.h"
#include "protocol/hprof/parts.h"

/* No address space is larger, and sums of numbers below it cannot overflow. */
#define DUMP_ADDRESS_LIMIT (UINT64_C(1) << 57)

enum class_role {
    ROLE_DECLARED, /* its dump is still to come */
    ROLE_OTHER,
    ROLE_SMALL_BLOCK,
    ROLE_LARGE_BLOCK,
};

struct dump_class {
    const char *name;
    uint64_t trace; /* the serial of its blocks' allocation stack */
    enum class_role role;
    uint32_t type;
    uint64_t size;
};

/* The block whose tails and chunks may still follow. */
struct assembly {
    struct heap_block block; /* of size 0 if there is none */
    ARRAY(struct heap_pointer) pointers;
    uint64_t last_part;   /* of a huge block, the id of the last chunk */
    uint64_t tail_offset; /* of the first word that a tail would hold */
    bool tails_may_follow;
    bool in_head;
    /* The writer may have moved these pointers here from the array's last words, in which case
     * their offsets are wrong, and only an annex can mend them. */
    size_t first_doubtful;
    size_t doubtful_count;
};

struct dump_annex;

struct dump_reader {
    struct input input;
    struct graph *graph;
    struct heap_consumer consumer;
    json_t *result;
    bool has_begun;
    ARRAY(struct dump_class) classes;
    struct id_map class_by_id;
    struct dump_annex *annex; /* NULL in format 1 */

    /* Only for format 1. */
    struct heap_catalog catalog;
    ARRAY(char *) strings; /* by id, less one; printable */
    json_t *type_by_name;
    struct id_map type_by_trace; /* to the type, which has no name until its first class comes */
    uint64_t last_class_name;
    uint64_t last_frame;
    struct id_map root_by_array;
    struct buffer thread_name;

    uint64_t leak_array; /* the id of the next; 0 after the last */
    struct assembly assembly;
};

/* annex.c. NULL when out of memory. */
struct dump_annex *dump_annex_new(struct dump_reader *reader);
void dump_annex_free(struct dump_annex *annex);
/* Reads the fields of one of its objects. The one that completes the catalog begins the graph. */
void dump_read_annex(struct dump_reader *reader, uint64_t field_bytes);
/* Adds to the assembled block what its objects had no place for. */
void dump_complete_block(struct dump_reader *reader);
/* After the last block. */
void dump_end_annex(struct dump_reader *reader);

/* format1.c */
void dump_begin_catalog(struct dump_reader *reader);
/* Each reads the record or sub-record whose tag was just read. */
void dump_read_string(struct dump_reader *reader, uint64_t size);
void dump_read_load_class(struct dump_reader *reader);
void dump_read_trace(struct dump_reader *reader);
void dump_read_class(struct dump_reader *reader);
void dump_read_thread(struct dump_reader *reader);
void dump_read_frame_root(struct dump_reader *reader);
/* These read an array's elements. */
void dump_read_thread_name(struct dump_reader *reader, uint64_t length);
void dump_read_root_array(struct dump_reader *reader, uint64_t id, uint64_t class_id,
                          uint64_t length);

/* blocks.c: each reads an object's fields or elements. */
void dump_read_small_block(struct dump_reader *reader, uint64_t id, const struct dump_class *class,
                           uint64_t field_bytes);
void dump_read_tail(struct dump_reader *reader, uint64_t id, uint64_t field_bytes);
void dump_read_large_block(struct dump_reader *reader, uint64_t id, uint32_t type, uint64_t length);
void dump_read_plain_block(struct dump_reader *reader, uint64_t id, uint64_t length);
void dump_read_huge_head(struct dump_reader *reader, uint64_t id, uint64_t length);
void dump_read_leaks(struct dump_reader *reader, uint64_t length);
/* Hands over the last block. */
void dump_end_block(struct dump_reader *reader);

/* format1_names.c: gives symbols to a catalog that has none. */
bool dump_relabel(struct heap_catalog *catalog, json_t *result, struct error *err);
