/* Decides whether the server's thread keeps running or may leave. Any thread may call in. */
#pragma once

#include "common/error.h"

/* While a job that outlasts its command holds the agent, it neither idles out nor detaches.
 * `remedy` says how to end the job, and must be a literal. */
void keepalive_hold(const char *remedy);
void keepalive_release(void);
bool keepalive_is_held(void);

/* A thread of the host is waiting for the server's to leave, or no longer is. */
void keepalive_dismiss(bool is_wanted);
/* True on the server's thread while that is so. Work that takes long asks between its steps. */
bool keepalive_must_leave(void);
/* Sets what that question runs first on the server's thread, or NULL. It is for a check that cannot
 * wait until the event loop runs again. */
void keepalive_set_check(void (*check)(void));

/* The thread leaves once the reply has been sent. */
bool keepalive_ask_to_leave(struct error *err);
/* True once for each such request. */
bool keepalive_take_leave(void);
