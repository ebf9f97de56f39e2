/* Finds a process's agent and connects to it, without ever signalling the process. */
#pragma once

#include "cli/client/process.h"
#include "protocol/wire.h"

struct endpoint {
    int fd; /* connected; it does not block */
    pid_t pid;
    pid_t tid; /* the agent's thread, or 0 */
    char address[112];
};

/* Remembers the last list of sockets, for looking at many processes. Starts zeroed; free `table`.
 */
struct endpoint_cache {
    uint64_t namespace;
    struct buffer table;
};

enum endpoint_status {
    ENDPOINT_FOUND,
    ENDPOINT_ABSENT,
    ENDPOINT_FAILED
};

/* Accepts only a socket that the kernel says this process listens on. `cache` may be NULL;
 * with one, it does not wait for a busy listener. */
enum endpoint_status endpoint_find(const struct process *process, struct endpoint_cache *cache,
                                   struct endpoint *endpoint, struct error *err);
bool endpoint_is_path(const char *target);
/* endpoint->pid is 0 if the listener is in a pid namespace that we do not see. */
bool endpoint_open_path(const char *path, struct endpoint *endpoint, struct error *err);
/* Reads the key that proves to the agent that we pass ptrace's check. */
bool endpoint_read_key(const struct endpoint *endpoint, char key[WIRE_KEY_DIGITS + 1]);

/* Connects, and hangs up at once. */
bool endpoint_is_listening(const struct process *process);
