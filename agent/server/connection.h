/* One client: its requests are served in order, and the next is not read until the last reply
 * has been taken, so a client cannot make the host grow. For the server's thread only.
 */
#pragma once

#include "agent/server/listener.h"

enum {
    CONNECTION_LIMIT = 32,
    CONNECTION_STRANGER_LIMIT = 8, /* and so many more that still owe the key */
    CONNECTION_IDLE_MS = 60 * 1000,
    CONNECTION_KEY_MS = 2000,
    CONNECTION_STALL_MS = 5000, /* of not reading, after which another client gets the snapshot */
};

void connection_open(uv_loop_t *loop, int fd, enum admission admission);
void connection_close_all(void);
/* After libuv has given up: ends the running commands, and touches no handle. */
void connection_abandon_all(void);
/* Forgets what a parent process or an abandoned loop left. `on_leave` is called when the reply to
 * a request to leave is on its way. */
void connection_forget_all(void (*on_leave)(void));
/* When a client that was let in was last connected, by the loop's clock; `now_ms` if one is. */
uint64_t connection_last_use_ms(uint64_t now_ms);
