/* What the server's thread needs of the system: to stand apart from the host, to be woken, and to
 * say that it has started. One file a platform answers.
 */
#pragma once

#include <uv.h>

#include "common/error.h"

/* On the server's thread, before anything else. */
bool station_enter(struct error *err);
/* After libuv has given up, and before the memory of the handles is freed. */
void station_abandon(uv_loop_t *loop);
/* Closes what a loop has left open. */
void station_clear(void);
/* Now and then, for an attached agent: gives up the rights that the host has given up. */
void station_follow_host(void);
/* As error_errno(), for a status of libuv's. */
bool station_explain(int status, const char *what, struct error *err);

/* Has station_wake() call `on_wake` in the loop, whose owner calls station_unwatch() and then
 * closes the handle. Returns a status of libuv's. */
int station_watch(uv_loop_t *loop, void (*on_wake)(void));
void station_unwatch(void);
/* Without a loop: waits for station_wake(), at most this long. */
void station_rest(uint64_t timeout_ms);
/* Any thread. True if it was sent, or the thread has ended. */
bool station_wake(void);

/* The starting thread calls the first two, around the start of the server's. */
void station_expect(void);
void station_await(void);
void station_announce(void);
