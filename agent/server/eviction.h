/* Which client must go, so that none can lock the others out. These only choose; `list` is all the
 * connections that are open.
 */
#pragma once

#include "agent/dispatch/call.h"
#include "agent/server/connection.h"

struct connection {
    struct connection *next;
    uv_pipe_t pipe;
    uv_timer_t timer;
    uv_write_t write;
    uv_poll_t *call_poll;
    int fd;
    uv_pid_t peer;
    int open_handles;
    struct buffer input;
    struct buffer output;
    uint64_t active_ms;
    bool trusted;
    bool is_heard;
    bool writing;
    bool input_ended;
    bool last_reply;
    bool closing;
    bool calling;
    bool wants_snapshot;
    struct call call;
    json_t *id;
};

/* Whether one more connection of this kind would be too many. */
bool eviction_is_needed(const struct connection *list, bool trusted);
/* NULL if all of this kind are running a command. */
struct connection *eviction_choose(struct connection *list, bool trusted);
/* The one that has the snapshot and has stopped reading, or NULL. */
struct connection *eviction_find_stalled(struct connection *list, uint64_t now_ms);
/* How long it may be silent. */
uint64_t eviction_patience_ms(const struct connection *connection);
