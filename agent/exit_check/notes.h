/* The process's side of protocol/leak_notes.h. Nothing here allocates, takes a lock, changes errno
 * or is a cancellation point, so it also serves in a signal handler and after vfork().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/leak_notes.h"

/* Takes the address from the environment. False if there is none. */
bool notes_open(void);
/* False without an address, or if a seccomp filter could kill on the calls. It makes none. */
bool notes_may_be_sent(void);

/* True if it was sent. */
bool notes_send(enum leak_note_kind kind, uint64_t number, const char *text);

/* Sends NOTE_REPORT and the JSON. Returns the connection, for the next two, or -1. */
int notes_send_report(uint64_t ticket, const char *json, size_t size);
bool notes_write(int fd, const void *data, size_t size);
bool notes_read(int fd, void *data, size_t size);
