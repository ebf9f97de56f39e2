/* Holds the host's threads still by ptrace, for their registers and a consistent snapshot. */
#pragma once

#include "common/heap/threads.h"

/* It takes a count and the ending of the plural. */
#define STOP_WORLD_UNREAD_NOTE                                                                     \
    "the registers of %zu thread%s were not read (ptrace is not allowed, a stop could have "       \
    "changed the result of a call, or the thread was stuck, or not reached in time); a block "     \
    "that only they hold appears leaked"

/* Before the pause, on the calling thread: learns what the threads are doing. If any runs and may
 * be traced, this takes 10 ms, or up to a second while one waits for a processor. */
void stop_world_watch(struct host_threads *threads, bool may_trace);
/* A process cannot trace itself, so in the agent these run in a task that shares only its memory. A
 * thread that cannot be stopped, or that a stop would disturb, runs on; its `position` tells.
 * Should the task die, the kernel lets the threads go. */
void stop_world_begin(struct host_threads *threads, bool may_trace);
/* Lets the stopped threads that are misplaced run for a moment, and stops them again. False if
 * there is none. */
bool stop_world_again(struct host_threads *threads,
                      bool (*is_misplaced)(const struct host_thread *thread, void *context),
                      void *context);
/* True if a thread runs on only by chance, so that another try would probably stop it. */
bool stop_world_has_missed(const struct host_threads *threads);
void stop_world_end(struct host_threads *threads);
/* The write by which an attach brought us in says nothing about the habits of its thread. */
void stop_world_discount_write(pid_t tid, uint64_t bytes);
