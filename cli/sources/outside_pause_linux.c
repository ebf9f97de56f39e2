/* With many threads in malloc(), a moment at which no lock is held may never come by chance. So
 * those that have stopped elsewhere stay stopped, and only the others are let go and stopped again.
 */
#include "cli/sources/outside_pause.h"

#include <string.h>
#include <unistd.h>

#include "cli/attach/candidates.h"
#include "cli/attach/frame.h"
#include "cli/sources/outside_copy.h"
#include "common/os/stop_world.h"
#include "common/os/system.h"

enum {
    PATIENCE_MS = 2000,
    /* The search within one pause ends after SEARCH_MS. On a loaded machine each round waits for a
     * processor, so the first MIN_ROUNDS may take up to MAX_SEARCH_MS. */
    SEARCH_MS = 30,
    MIN_ROUNDS = 32,
    MAX_SEARCH_MS = 400,
    MIN_ATTEMPTS = 8,
    /* A thread that does little but allocate is outside malloc() at one look in 16. A loaded
     * machine allows few looks a second, so the time alone would not be enough. */
    MIN_LOOKS = 400,
    MAX_PATIENCE_MS = 60000,
    REST_FACTOR = 3,
    MIN_REST_US = 2000,
};

enum outcome {
    OUTCOME_TAKEN,
    OUTCOME_TORN,
    OUTCOME_FAILED
};

static bool is_deputy(const struct host_thread *thread)
{
    return strcmp(thread->name, DEPUTY_NAME) == 0;
}

bool outside_pause_list_threads(struct source *source, const struct process *process,
                                bool will_stop, struct error *err)
{
    threads_free(&source->threads);
    source->threads = (struct host_threads){
        .pid = process->pid,
        .proc_pid = process->pid,
        .robust_offset = UINT64_MAX,
        .is_ours = is_deputy,
        .may_ask_descriptors = true,
        .may_copy_sockets = candidates_share_network(process->pid, process->live_tid)};
    if (!threads_refresh(&source->threads, err)) {
        return false;
    }
    stop_world_watch(&source->threads, will_stop);
    return true;
}

static bool is_settled(const struct outside_pause *pause)
{
    return pause->heap == NULL ||
           (!outside_heap_has_lone_user(pause->heap) && outside_heap_is_unlocked(pause->heap));
}

static bool is_running(const struct host_thread *thread, void *context)
{
    (void)context;
    return !frame_is_in_wait(&thread->registers);
}

static bool wait_until_settled(const struct outside_pause *pause)
{
    struct host_threads *threads = &pause->memory->source.threads;
    uint64_t start_ns = clock_now_ns();
    for (int round = 0; !is_settled(pause); round++) {
        double limit_ms = round < MIN_ROUNDS ? MAX_SEARCH_MS : SEARCH_MS;
        /* Try the likeliest holders of a lock first. One may also be in memcpy() or in fork(). */
        bool has_moved = clock_ms_since(start_ns) < limit_ms &&
                         (stop_world_again(threads, outside_heap_may_hold_lock, pause->heap) ||
                          stop_world_again(threads, outside_heap_is_in_malloc, pause->heap) ||
                          stop_world_again(threads, is_running, NULL));
        pause->heap->looks++;
        if (!has_moved) {
            return false;
        }
    }
    return true;
}

static enum outcome copy_while_stopped(struct outside_pause *pause, struct error *err)
{
    if (!wait_until_settled(pause)) {
        return OUTCOME_TORN;
    }
    if (!pause->has_missed && stop_world_has_missed(&pause->memory->source.threads)) {
        pause->has_missed = true;
        return OUTCOME_TORN;
    }
    if (pause->is_copied_by_us) {
        enum copy_outcome outcome = outside_copy_take(pause->memory, err);
        pause->has_met_runner = outcome == COPY_TORN;
        if (outcome == COPY_FAILED) {
            return OUTCOME_FAILED;
        }
        return outcome == COPY_TAKEN ? OUTCOME_TAKEN : OUTCOME_TORN;
    }
    outside_memory_save_unforked(pause->memory);
    return deputy_clone(&pause->deputy, pause->copy_limit_s, err) ? OUTCOME_TAKEN : OUTCOME_FAILED;
}

static bool prepare(struct outside_pause *pause, struct error *err)
{
    struct deputy *deputy = &pause->deputy;
    if (pause->is_copied_by_us || deputy->tid != 0 || deputy_start(deputy, pause->force, err)) {
        return true;
    }
    pause->is_copied_by_us = deputy->target->is_filtered;
    return pause->is_copied_by_us && outside_copy_prepare(pause->memory, err);
}

static bool use_snapshot(struct outside_pause *pause, struct error *err)
{
    if (pause->is_copied_by_us) {
        outside_memory_use_store(pause->memory);
        return true;
    }
    return deputy_settle(&pause->deputy, err) &&
           outside_memory_use_copy(pause->memory, pause->deputy.copy, err);
}

static enum outcome attempt(struct outside_pause *pause, double *pause_ms, struct error *err)
{
    struct deputy *deputy = &pause->deputy;
    struct source *source = &pause->memory->source;
    if (!prepare(pause, err) ||
        !outside_pause_list_threads(source, &deputy->target->process, true, err) ||
        !outside_memory_refresh(pause->memory, deputy->target->folder, err)) {
        return OUTCOME_FAILED;
    }
    source->threads.avoids_restart_call = pause->is_copied_by_us;
    pause->has_met_runner = false;
    uint64_t start_ns = clock_now_ns();
    stop_world_begin(&source->threads, true);
    enum outcome outcome = copy_while_stopped(pause, err);
    stop_world_end(&source->threads);
    *pause_ms = clock_ms_since(start_ns);
    if (outcome != OUTCOME_TAKEN) {
        deputy_sweep(deputy);
        return outcome;
    }
    if (!use_snapshot(pause, err)) {
        return OUTCOME_FAILED;
    }
    /* A thread that was not stopped may have taken a lock since we looked. */
    if (pause->heap != NULL && !outside_heap_is_unlocked(pause->heap)) {
        outside_memory_drop_copy(pause->memory);
        deputy_end(deputy);
        return OUTCOME_TORN;
    }
    return OUTCOME_TAKEN;
}

static void finish_threads(struct source *source)
{
    struct host_threads *threads = &source->threads;
    size_t kept = 0;
    size_t unread = 0;
    for (size_t i = 0; i < threads->list.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        if (!is_deputy(thread)) {
            unread += !thread->is_gone && thread->position != POSITION_EXACT ? 1 : 0;
            threads->list.items[kept++] = *thread;
        }
    }
    threads->list.count = kept;
    ARRAY_FREE(&threads->watches);
    threads_infer_pointers(threads);
    if (unread > 0) {
        buffer_printf(&source->notes, STOP_WORLD_UNREAD_NOTE "\n", unread, unread == 1 ? "" : "s");
    }
}

static bool is_worth_trying(const struct outside_pause *pause, int attempts, double spent_ms)
{
    /* Each of these attempts may have been a long pause. */
    if (pause->has_met_runner && pause->memory->source.pause_ms >= PATIENCE_MS) {
        return false;
    }
    if (attempts < MIN_ATTEMPTS || spent_ms < PATIENCE_MS) {
        return true;
    }
    /* Where no thread could be moved on, an attempt has had only one look. */
    uint64_t looks = pause->heap != NULL ? (uint64_t)pause->heap->looks : 0;
    return looks > 2 * (uint64_t)attempts && looks < MIN_LOOKS && spent_ms < MAX_PATIENCE_MS;
}

bool outside_pause_take(struct outside_pause *pause, struct error *err)
{
    const struct target *target = pause->deputy.target;
    struct source *source = &pause->memory->source;
    uint64_t start_ns = clock_now_ns();
    for (int i = 0; is_worth_trying(pause, i, clock_ms_since(start_ns)); i++) {
        double pause_ms = 0;
        enum outcome outcome = attempt(pause, &pause_ms, err);
        source->pause_ms += pause_ms;
        if (outcome == OUTCOME_TAKEN) {
            finish_threads(source);
        }
        if (outcome != OUTCOME_TORN) {
            return outcome == OUTCOME_TAKEN;
        }
        if (target->is_abandoned()) {
            break;
        }
        /* Each stop starts some timeouts over, so the attempts become rarer. */
        usleep((unsigned)(pause_ms * 1000 * REST_FACTOR) +
               ((unsigned)MIN_REST_US << min_u64((unsigned)i, 7)));
    }
    if (pause->has_met_runner) {
        error_set(
            err, ERROR_BUSY,
            "a thread of process %d that could not be stopped ran while its memory was copied",
            target->process.pid);
        return error_hint(err, "try again, or run hpcmd as root outside the container");
    }
    error_set(err, ERROR_BUSY,
              "for %.0f ms, an arena of process %d was locked or its only thread was inside malloc",
              clock_ms_since(start_ns), target->process.pid);
    return error_hint(err, "try again; if it stays so, a thread is stuck inside malloc");
}
