/* Memory that is not ours, for the heap engine to read: a core file, or a process from outside. */
#pragma once

#include "common/heap/threads.h"
#include "common/os/maps.h"

/* Each kind embeds this as its first member, and starts it zeroed. */
struct source {
    /* Returns how many bytes from `address` on could be had; it need not write the others. A page
     * that was never written to can be had, as zeros, and reading it costs the process nothing. */
    size_t (*read)(struct source *self, uint64_t address, void *out, size_t size);
    /* For each of `count` pages from `start` on: 0 if it is known to hold nothing, or is missing.
     */
    void (*find_filled)(struct source *self, uint64_t start, size_t count, unsigned char *filled);
    /* Optional, after the reading: fails if the memory went away meanwhile. */
    bool (*check)(struct source *self, struct error *err);
    /* Optional. The first page from `start` on that may hold something; a mapping can be terabytes.
     */
    uint64_t (*skip_empty)(struct source *self, uint64_t start);
    void (*close)(struct source *self);

    /* What can be read, with the paths and the names "[heap]", "[stack]" and "[vdso]" of
     * /proc/PID/maps. The figures of smaps are not needed. */
    struct maps maps;
    /* Give `pid`, `proc_pid` and `list`. The engine finds the agent's threads among them. */
    struct host_threads threads;
    uint64_t program_headers;         /* AT_PHDR */
    uint64_t missing_anonymous_bytes; /* resident in the process, and not here */
    double pause_ms;
    /* A snapshot shows in the figures of /proc: it halves the PSS, and it may add threads. */
    const struct maps *earlier_smaps; /* from before it, or NULL */
    uint64_t added_threads;
    struct buffer notes; /* a line for each way in which it is partial */
};

enum source_need {
    SOURCE_NEEDS_THREADS, /* the heap may be in the midst of a change */
    SOURCE_NEEDS_HEAP,    /* no arena's lock is held */
};

/* What a session reads in place of an agent's answers. Each kind embeds it as its first member. */
struct source_target {
    /* Runs in a process of its own for each command, which ends after `close`. NULL on failure. */
    struct source *(*open)(struct source_target *self, enum source_need need, bool force,
                           struct error *err);
    /* Optional. In the same process, after `close`: adds what the command did to the target. */
    void (*conclude)(struct source_target *self, void *json_result);
    /* Optional. Likewise: may reword why the engine failed on the source. */
    void (*explain)(struct source_target *self, struct error *err);
    void (*free)(struct source_target *self);
    pid_t live_pid; /* whose figures /proc has, or 0 */
    pid_t pid;      /* to show */
};
