/* A dump as VisualVM's heap library reads it. Class names have dots where the file has slashes. */
#pragma once

#include "common/array.h"
#include "tests/support/harness.h"

struct seen_block {
    uint64_t id; /* its address */
    int64_t size;
    int64_t retained;
    int64_t pointers;
    const char *contents; /* up to 64 bytes in hex, as far as the file has a place for them */
    const char *fields;   /* the names of those that point somewhere, sorted and between spaces */
    const char *class_name;
};

/* "global.SYMBOL", "mapping.NAME" or "hpcmd.Leaked". Only blocks count as retained. */
struct seen_root {
    int64_t retained;
    int64_t pointers;
    int64_t retained_by_class; /* what the list of classes shows */
    const char *fields;
    const char *class_name;
};

/* A pointer that a thread holds. */
struct seen_local {
    uint64_t block;
    const char *holder; /* the class of the array: a frame, the registers or TLS */
    const char *thread;
    int64_t tid;
    const char *frame;
};

struct seen_dump {
    ARRAY(struct seen_block) blocks; /* by id */
    ARRAY(struct seen_root) roots;
    ARRAY(struct seen_local) locals;
    int64_t bytes;
};

/* Takes about a second. The file must not be compressed. */
struct seen_dump visualvm_read(const char *path);
/* Leaves the retained sizes -1; they take long on a large heap. */
struct seen_dump visualvm_read_shallow(const char *path);

/* NULL if no block starts there. */
const struct seen_block *seen_block(const struct seen_dump *dump, uint64_t address);
/* These two must be there. */
const struct seen_root *seen_root(const struct seen_dump *dump, const char *class_name);
const struct seen_local *seen_local(const struct seen_dump *dump, uint64_t block);
