/* Aligned text. */
#pragma once

#include "common/buffer.h"
#include "protocol/json.h"

struct table {
    const char *alignment; /* a letter a column: l or r */
    const char *indent;    /* may be NULL */
    struct buffer rows;
};

/* Tabs separate the cells, which must be printable text. */
void table_row(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
/* "LABEL  1.5 MiB"; no row if the figure is absent. */
void table_bytes(struct table *table, const char *label, const json_t *object, const char *key);
/* Appends the rows to `out`, and frees them. */
void table_flush(struct table *table, struct buffer *out);

/* Appends a paragraph, broken into lines that fit a terminal. */
void table_wrap(struct buffer *out, int indent, const char *text);
/* Says how many rows --top has left out, if any. */
void table_append_rest(size_t hidden, struct buffer *out);
/* Says that a baseline was taken or compared with, if one was. */
void table_baseline_heading(const json_t *result, struct buffer *out);

/* A member of a result with its unit, or "-" if it is absent. */
struct label label_bytes(const json_t *object, const char *key);
struct label label_count(const json_t *object, const char *key);
struct label label_time(const json_t *object, const char *key);
/* "1 block", "3,000 blocks" */
struct label label_blocks(const json_t *object, const char *key);
/* "+1.5 MiB", "-20,149", "0 B" */
struct label label_bytes_change(const json_t *object, const char *key);
struct label label_count_change(const json_t *object, const char *key);
/* As one of the above: a size if the key has "_bytes" in it, and otherwise a count. */
struct label label_figure(const json_t *object, const char *key);
struct label label_figure_change(const json_t *object, const char *key);
/* "12.5%" */
struct label label_share(uint64_t part, uint64_t whole);
