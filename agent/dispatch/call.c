#include "agent/dispatch/call.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "agent/allocators/choice.h"
#include "agent/allocators/gap.h"
#include "agent/dispatch/handler.h"
#include "agent/history/history.h"
#include "agent/runtime/guest.h"
#include "agent/runtime/keepalive.h"
#include "agent/runtime/lock.h"
#include "agent/runtime/memory.h"
#include "agent/snapshot/faults.h"
#include "agent/snapshot/hugetlb.h"
#include "agent/snapshot/load.h"
#include "common/os/restore.h"
#include "common/os/system.h"
#include "protocol/commands.h"
#include "protocol/results/results.h"

enum {
    ROOM_CHECK_MS = 25,
    /* An automatic dump is taken when little room is left. */
    AUTOMATIC_ROOM_CHECK_MS = 4,
    LOCK_PATIENCE_MS = 10000,
    LEAVING_PATIENCE_MS = 2000,
    LOCK_TRY_MS = 50,
    SILENCE_MS = 10 * 60 * 1000,
    /* After its last frame. A child that the host has just forked may keep the pipe open. */
    CLOSING_MS = 60 * 1000
};

#define ENTRY(name) extern const struct handler handler_##name;
#include "handlers.inc"
#undef ENTRY

static const struct {
    const char *name;
    const struct handler *handler;
} handlers[] = {
#define ENTRY(name) {#name, &handler_##name},
#include "handlers.inc"
#undef ENTRY
};

static struct lock handler_lock;
static atomic_bool was_lock_stuck;
/* Two snapshots would each double what the host's writes cost. */
static atomic_bool snapshot_taken;
static atomic_bool snapshot_lost;
/* The server's call that has the snapshot, or NULL. Any other thread watches its own. */
static struct call *_Atomic watched;

/* Another client's command, or a slow disk, can keep the loop from call_tick() for seconds. */
static void tick_watched(void)
{
    call_tick(watched);
}

static void watch(struct call *call)
{
    watched = call;
    keepalive_set_check(call != NULL ? tick_watched : NULL);
}

bool call_has_snapshot(void)
{
    return snapshot_taken;
}

void call_lose_snapshot(void)
{
    snapshot_lost = true;
}

bool call_has_lost_snapshot(void)
{
    return snapshot_lost;
}

void call_forget_all(void)
{
    handler_lock = (struct lock){0};
    was_lock_stuck = false;
    snapshot_taken = false;
    watch(NULL);
    restore_forget();
    history_forget();
}

bool call_lock(void)
{
    for (unsigned spent_ms = LOCK_TRY_MS; !lock_take_within(&handler_lock, LOCK_TRY_MS);
         spent_ms += LOCK_TRY_MS) {
        if (was_lock_stuck ||
            spent_ms >= (keepalive_must_leave() ? LEAVING_PATIENCE_MS : LOCK_PATIENCE_MS)) {
            was_lock_stuck = true;
            return false;
        }
    }
    was_lock_stuck = false;
    return true;
}

static bool fail_locked(struct error *err)
{
    error_set(err, ERROR_BUSY, "another command or a job has not finished");
    return error_hint(err, "try again; if it stays so, threads --outside shows where it waits");
}

void call_unlock(void)
{
    lock_give(&handler_lock);
}

json_t *call_list_commands(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        json_put_text(json_push_object(list), "name", handlers[i].name);
    }
    custom_list(list);
    return list;
}

static const struct handler *find_handler(const struct command_spec *command)
{
    for (size_t i = 0; command != NULL && i < COUNT_OF(handlers); i++) {
        if (strcmp(handlers[i].name, command->name) == 0) {
            return handlers[i].handler;
        }
    }
    return NULL;
}

bool call_needs_snapshot(const char *method)
{
    const struct handler *handler = find_handler(command_find(method));
    return handler != NULL && handler->run == NULL;
}

static bool work_in_snapshot(struct image *image, void *context, struct error *err)
{
    const struct call *call = context;
    uint64_t failures = memory_failures();
    json_t *result = json_object();
    if (call->handler->walks_heap && gap_reason(false) != NULL) {
        image_note(image, GAP_NOTE, gap_reason(false));
    }
    if (!call->handler->run_in_snapshot(image, call->params, result, err)) {
        return false;
    }
    uint64_t lost_bytes = hugetlb_lost_bytes();
    if (lost_bytes > 0) {
        image_note(
            image,
            "the process wrote to %s of hugetlb pages while none was free for a copy, so the "
            "snapshot lost them; a block that only they hold appears leaked",
            units_bytes(lost_bytes).text);
    }
    if (faults_blanked_pages() > 0) {
        image_note(image, "%" PRIu64 " pages could not be read and count as empty",
                   faults_blanked_pages());
    }
    results_put_notes(result, image);
    struct buffer text = {0};
    json_append_to(&text, result);
    if (memory_failures() != failures) {
        return error_no_memory(err);
    }
    channel_send(FRAME_RESULT, 0, text.data, text.size);
    return true;
}

static bool start_snapshot(struct call *call, struct error *err)
{
    if (call->handler->walks_heap) {
        heap_prepare();
    }
    if (atomic_exchange(&snapshot_taken, true)) {
        error_set(err, ERROR_BUSY, "another command is reading a snapshot of this process");
        return error_hint(err, "try again when it has finished");
    }
    snapshot_lost = false;
    const struct allocator *allocator =
        call->handler->walks_heap && allocator_active()->freeze != NULL ? allocator_active() : NULL;
    snapshot_taken =
        snapshot_start(&call->snapshot, allocator, json_get_flag(call->params, "force"),
                       work_in_snapshot, call, err);
    if (call->snapshot.pid == 0) {
        return false;
    }
    if (guest_is(GUEST_SERVER)) {
        watch(call);
    }
    call->deadline_ns = clock_after_ms(SILENCE_MS);
    uint64_t now_ns = clock_now_ns();
    journal_end_phase(&call->journal, now_ns - (uint64_t)(call->snapshot.pause_ms * 1e6), "pause");
    journal_end_phase(&call->journal, now_ns, "scan");
    return true;
}

/* Under the lock. */
static bool run_handler(struct call *call, const char *name, struct error *err)
{
    bool takes_snapshot = call->handler->run == NULL;
    allocator_refresh(strcmp(name, "sample") == 0);
    journal_begin(&call->journal, name, &call->handler->journal, call->params, takes_snapshot,
                  call->origin);
    uint64_t failures = memory_failures();
    bool ok = false;
    if (takes_snapshot) {
        ok = start_snapshot(call, err);
    } else {
        call->result = json_object();
        ok = call->handler->run(call->params, call->result, err);
        if (ok && call->handler->asks_allocators && gap_reason(false) != NULL) {
            json_put_note(call->result, GAP_NOTE, gap_reason(false));
        }
        ok = ok && (memory_failures() == failures || error_no_memory(err));
    }
    if (!ok || !takes_snapshot) {
        journal_finish(&call->journal, ok ? call->result : NULL, err->code);
    }
    return ok;
}

static bool run_locked(struct call *call, const char *name, struct error *err)
{
    if (!call_lock()) {
        return fail_locked(err);
    }
    bool ok = run_handler(call, name, err);
    call_unlock();
    return ok;
}

static bool start(struct call *call, const char *method, const json_t *params, struct error *err)
{
    const struct command_spec *command = command_find(method);
    call->handler = find_handler(command);
    if (call->handler == NULL) {
        call->custom = custom_start(method, params, err);
        return call->custom != NULL;
    }
    uint64_t failures = memory_failures();
    call->params = json_object();
    if (!options_check(command->options, command->name, params, call->params, err)) {
        return false;
    }
    options_add_defaults(command->options, call->params);
    if (memory_failures() != failures) {
        return error_no_memory(err);
    }
    return call->origin.is_nested ? run_handler(call, command->name, err)
                                  : run_locked(call, command->name, err);
}

void call_start_for(struct call *call, const char *method, const json_t *params,
                    struct call_origin origin)
{
    *call = (struct call){.start_ns = clock_now_ns(), .origin = origin};
    call->failed = !start(call, method, params, &call->failure);
}

void call_start(struct call *call, const char *method, const json_t *params)
{
    call_start_for(call, method, params, (struct call_origin){.source = SOURCE_COMMAND});
}

void call_start_unlisted(struct call *call, const char *name, const struct handler *handler)
{
    *call = (struct call){.start_ns = clock_now_ns(),
                          .origin.source = SOURCE_COMMAND,
                          .handler = handler,
                          .params = json_object()};
    call->failed = !run_locked(call, name, &call->failure);
}

json_t *call_run(const char *method, const json_t *params, struct call_origin origin,
                 struct error *err)
{
    struct call call;
    call_start_for(&call, method, params, origin);
    return call_finish(&call, err);
}

bool call_pass_frame(const struct call *call, const struct sink *sink, struct error *err)
{
    const struct frame_reader *frame = &call->frame;
    if (frame->header.kind == FRAME_DATA) {
        return sink->write(sink->context, frame->payload.data, frame->payload.size, err);
    }
    return frame->header.kind != FRAME_ZEROS || sink_zeros(sink, frame->header.number, err);
}

int call_fd(const struct call *call)
{
    return call->snapshot.pid != 0 ? call->snapshot.fd : -1;
}

static void end_snapshot(struct call *call)
{
    if (watched == call) {
        watch(NULL);
    }
    struct error cause;
    bool ended = snapshot_end(&call->snapshot, &cause);
    if (!call_lock()) {
        snapshot_taken = false;
        if (!call->failed) {
            call->failed = true;
            fail_locked(&call->failure);
        }
        return;
    }
    results_put_restoration(call->result);
    snapshot_taken = false;
    if (call->result != NULL && !call->failed && call->handler->conclude != NULL) {
        uint64_t failures = memory_failures();
        call->failed = !call->handler->conclude(call->params, call->result, &call->failure) ||
                       (memory_failures() != failures && !error_no_memory(&call->failure));
    }
    if (call->result != NULL) {
        json_put_real(call->result, "pause_ms", call->snapshot.pause_ms);
        json_put_real(call->result, "duration_ms", clock_ms_since(call->start_ns));
    } else if (!call->failed) {
        call->failure = cause;
        call->failed = true;
        if (ended || call->frame.payload.failed) {
            error_no_memory(&call->failure);
        }
    }
    journal_finish(&call->journal, call->failed ? NULL : call->result, call->failure.code);
    call_unlock();
}

static enum call_event give_up_snapshot(struct call *call)
{
    if (call->failed || call->result != NULL) {
        return CALL_DONE;
    }
    struct error cause;
    error_set(&cause, ERROR_TIMEOUT, "the snapshot stopped making progress");
    call_cancel(call, &cause);
    return CALL_WAITING;
}

static enum call_event step_snapshot(struct call *call)
{
    const struct frame_reader *frame = &call->frame;
    enum frame_status status = FRAME_READY;
    while ((status = channel_read(call->snapshot.fd, &call->frame)) == FRAME_READY) {
        bool is_last = frame->header.kind == FRAME_RESULT || frame->header.kind == FRAME_FAILURE;
        call->deadline_ns = clock_after_ms(is_last || call->failed ? CLOSING_MS : SILENCE_MS);
        if (frame->header.kind == FRAME_RESULT) {
            call->result = json_loadb(frame->payload.data, frame->payload.size, 0, NULL);
        } else if (frame->header.kind == FRAME_FAILURE) {
            memcpy(&call->failure, frame->payload.data, sizeof call->failure);
            call->failed = true;
        } else if (!call->failed) {
            if (frame->header.kind != FRAME_PROGRESS) {
                journal_end_phase(&call->journal, clock_now_ns(), "write");
            }
            return CALL_FRAME;
        }
    }
    if (status == FRAME_PENDING) {
        return clock_now_ns() < call->deadline_ns ? CALL_WAITING : give_up_snapshot(call);
    }
    /* The pipe closes after the child's memory has gone, so the wait for it is short, and no page
     * is shared any more. A closed pipe is always readable, so the next step follows at once. */
    uint64_t now_ns = clock_now_ns();
    if (frame->payload.failed || !restore_step()) {
        return CALL_DONE;
    }
    journal_end_phase(&call->journal, now_ns, "restore");
    return CALL_WAITING;
}

enum call_event call_step(struct call *call)
{
    enum call_event event = call->snapshot.pid != 0 ? step_snapshot(call) : CALL_DONE;
    return event == CALL_DONE && call->custom != NULL && !custom_is_done(call->custom)
               ? CALL_WAITING
               : event;
}

bool call_restore_step(void)
{
    if (!call_lock()) {
        return false;
    }
    bool has_more = !snapshot_taken && restore_step();
    call_unlock();
    return has_more;
}

void call_abandon_restore(void)
{
    if (!call_lock()) {
        return;
    }
    if (!snapshot_taken) {
        restore_abandon();
    }
    call_unlock();
}

json_t *call_finish_at_once(struct call *call, struct error *err)
{
    if (call->snapshot.pid != 0) {
        end_snapshot(call);
    }
    if (call->custom != NULL) {
        call->result = custom_finish(call->custom, &call->failure);
        call->failed = call->result == NULL;
    }
    json_t *result = call->failed ? NULL : json_incref(call->result);
    *err = call->failure;
    json_decref(call->result);
    json_decref(call->params);
    buffer_free(&call->frame.payload);
    *call = (struct call){0};
    return result;
}

json_t *call_finish(struct call *call, struct error *err)
{
    bool takes_snapshot = call->handler != NULL && call->handler->run == NULL;
    json_t *result = call_finish_at_once(call, err);
    while (takes_snapshot && call_restore_step()) {
    }
    return result;
}

void call_cancel(struct call *call, const struct error *cause)
{
    if (call->snapshot.pid != 0 && !call->failed) {
        call->failed = true;
        call->failure = *cause;
        call->deadline_ns = clock_after_ms(CLOSING_MS);
        snapshot_kill(&call->snapshot);
    }
}

void call_tick(struct call *call)
{
    if (call->snapshot.pid != 0 && !call->failed && call->result == NULL &&
        clock_now_ns() >= call->next_check_ns) {
        call->next_check_ns = clock_after_ms(
            call->origin.source == SOURCE_AUTOMATIC ? AUTOMATIC_ROOM_CHECK_MS : ROOM_CHECK_MS);
        struct error cause;
        if (!snapshot_check_room(&call->snapshot, &cause)) {
            call_cancel(call, &cause);
        }
    }
}
