/* Turns the addresses in a result into frames with names. */
#pragma once

#include "cli/symbols/symbols.h"
#include "protocol/json.h"

struct frames {
    struct symbols *symbols;
    json_t *by_address;
};

/* Takes the modules that `result` lists. Call frames_close() whatever the result. */
bool frames_open(struct frames *frames, pid_t pid, const json_t *result, struct error *err);
void frames_close(struct frames *frames);
/* Replaces each {address} of holder["frames"] by its frames, innermost first: `address`, and as far
 * as known `function`, `file`, `line`, `inlined`, `module`, `offset` and `build_id`. Frames of the
 * same address are one object. */
void frames_resolve(struct frames *frames, json_t *holder);
/* "function at file:line", or as much as is known. */
void frames_append(const json_t *frame, struct buffer *out);
/* Only the function, or else the module and the offset, or else the address. */
void frames_append_name(const json_t *frame, struct buffer *out);
