/* Turns the addresses in a result into frames with names. */
#pragma once

#include "cli/symbols/perf_map.h"
#include "cli/symbols/symbols.h"
#include "protocol/json.h"

struct frames {
    struct symbols *symbols;
    json_t *by_address;
    pid_t pid;
    struct perf_map map; /* read when the first address lies in no module */
    bool has_read_map;
    bool has_unnamed_code;
};

/* Takes the modules and the runtimes' frames that `result` lists. Call frames_close() whatever the
 * result. */
bool frames_open(struct frames *frames, pid_t pid, const json_t *result, struct error *err);
void frames_close(struct frames *frames);
/* Replaces each {address} of holder["frames"] by its frames, innermost first: `address`, and as far
 * as known `function`, `file`, `line`, `inlined`, `module`, `offset` and `build_id`. Frames of the
 * same address are one object. One of Python or Java has `language` and no module, and one that is
 * named by perf's map file has `generated`. */
void frames_resolve(struct frames *frames, json_t *holder);
/* Afterwards: says how generated code could have had names. */
void frames_put_notes(const struct frames *frames, json_t *result);
/* Whether it is of Python, Java or other generated code. */
bool frames_is_of_runtime(const json_t *frame);
/* "function at file:line", or as much as is known. */
void frames_append(const json_t *frame, struct buffer *out);
/* Only the function, or else the module and the offset, or else the address. */
void frames_append_name(const json_t *frame, struct buffer *out);
/* The same, but "function (file:line)" for Python and Java, whose names alone often say little. */
void frames_append_label(const json_t *frame, struct buffer *out);
