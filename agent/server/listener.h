/* Where clients connect, and who is let in. Each platform has a file that defines this. */
#pragma once

#include <uv.h>

#include "common/error.h"

enum admission {
    ADMIT,
    /* The kernel cannot vouch for the peer to us. It must show the key, which it can read only
     * if it passes ptrace's check. */
    ADMIT_WITH_KEY,
    REFUSE,
};

enum refusal {
    REFUSAL_PERMISSION,
    REFUSAL_BUSY,
    REFUSAL_NO_MEMORY,
    REFUSAL_NO_DESCRIPTORS
};

/* Ends with listener_hand_over() or listener_drop(). On Windows, `fd` is a handle. */
typedef void listener_callback(uv_loop_t *loop, int fd, enum admission admission);

/* Before the loop exists: libuv will not close descriptors 0 to 2, so this takes them. */
bool listener_prepare(struct error *err);
/* The loop's owner closes the handles. A `socket` option that cannot be met is a `warning`. */
bool listener_open(uv_loop_t *loop, listener_callback *on_client, struct error *warning,
                   struct error *err);
/* Removes the socket's file, if there is one. Any thread may call it. */
void listener_unlink(void);

/* Either closes `fd` or makes it the pipe's, which was only initialised so far. */
bool listener_hand_over(int fd, uv_pipe_t *pipe);
void listener_drop(int fd);
/* After the first read, for a system that tells who a peer is only once it has sent something. */
bool listener_admits_sender(int fd);

/* "@name", a path, or the name of a pipe. */
const char *listener_address(void);
bool listener_is_key(const char *key);
bool listener_peer_has_left(int fd);
/* 0 for a peer outside the host's pid namespace. */
uv_pid_t listener_peer_pid(int fd);
/* Sends an error that needs no memory, without waiting. */
void listener_refuse(int fd, enum refusal refusal);

#define REFUSAL(code, message, hint)                                                               \
    "{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32000,\"message\":\"" message           \
    "\",\"data\":{\"code\":\"" code "\",\"hint\":\"" hint "\"}}}\n"
