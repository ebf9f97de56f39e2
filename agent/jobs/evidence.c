#include "agent/jobs/evidence.h"

#include <string.h>

#include "agent/dispatch/call.h"
#include "agent/history/history.h"
#include "agent/history/program.h"
#include "agent/history/reading.h"
#include "agent/jobs/evidence_store.h"
#include "agent/runtime/memory.h"
#include "agent/runtime/settings.h"
#include "agent/track/sampler.h"
#include "common/os/limit.h"
#include "common/os/system.h"
#include "common/text.h"
#include "protocol/evidence.h"

enum {
    FRAMES_PER_STEP = 8,
    MAX_DUMP_MS = 600000
};

struct evidence {
    struct evidence_store store;
    json_t *summary;
    struct event event;
    size_t next_part;
    bool is_dumping;
    uint64_t deadline_ns;
    struct call call;
};

static struct evidence *running;

/* What a part takes while it is built, as JSON values and then as text. These are upper bounds. */
static uint64_t timeline_cost(void)
{
    return (history.samples != NULL ? history.samples->count * 768 : 0) + events_count() * 8 * KIB +
           128 * KIB;
}

static uint64_t stats_cost(void)
{
    return reading_usage().rss_bytes / 64 + 512 * KIB;
}

static uint64_t profile_cost(void)
{
    return sampler_state() != NULL ? stack_table_end(sampler_state()->stacks) * 5 * KIB + 256 * KIB
                                   : 0;
}

static const struct part {
    const char *kind;
    const char *file;
    const char *command;
    uint64_t (*cost_bytes)(void); /* 0 if there is nothing to write */
} parts[] = {
    {"timeline", EVIDENCE_TIMELINE, "timeline", timeline_cost},
    {"stats", EVIDENCE_STATS, "native_stats", stats_cost},
    {"profile", EVIDENCE_PROFILE, "profile_dump", profile_cost},
};

static const struct call_origin automatic = {.source = SOURCE_AUTOMATIC};

static bool write_json(const char *file, const char *kind, json_t *object, struct error *err)
{
    json_put_figure(object, "format", EVIDENCE_FORMAT);
    json_put_text(object, "kind", kind);
    struct buffer text = {0};
    json_append_to(&text, object);
    buffer_append(&text, "\n", 1);
    bool ok = (!text.failed || error_no_memory(err)) &&
              evidence_store_create(&running->store, file, err) &&
              evidence_store_write(&running->store, text.data, text.size, err) &&
              evidence_store_commit(&running->store, err);
    if (!ok) {
        evidence_store_discard(&running->store);
    }
    buffer_free(&text);
    return ok;
}

static bool write_summary(struct error *err)
{
    return write_json(EVIDENCE_SUMMARY, "summary", running->summary, err);
}

static void conclude_part(const char *kind, const char *file, bool ok, const struct error *err)
{
    if (!ok) {
        json_put_note(running->summary, "%s was left out: %s", file, err->message);
        settings_log("%s was left out: %s", file, err->message);
    }
    event_end_phase(&running->event, kind, clock_now_ns());
}

static bool has_room(uint64_t cost_bytes, struct error *err)
{
    uint64_t room = limit_read().room_bytes;
    return room / 2 >= cost_bytes ||
           error_set(err, ERROR_NO_MEMORY, "it may take %s, and the memory limit leaves only %s",
                     units_bytes(cost_bytes).text, units_bytes(room).text);
}

static void write_part(const struct part *part)
{
    struct error err;
    if (!call_lock()) {
        error_set(&err, ERROR_BUSY, "a command has not finished");
        conclude_part(part->kind, part->file, false, &err);
        return;
    }
    uint64_t cost_bytes = part->cost_bytes();
    call_unlock();
    if (cost_bytes == 0) {
        return;
    }
    json_t *result =
        has_room(cost_bytes, &err) ? call_run(part->command, NULL, automatic, &err) : NULL;
    bool ok = result != NULL && write_json(part->file, part->kind, result, &err);
    json_decref(result);
    conclude_part(part->kind, part->file, ok, &err);
    /* At once, since the process may be killed before the end. */
    if (!ok) {
        write_summary(&err);
    }
}

static void remember(char **text, const char *value)
{
    memory_free(*text);
    *text = value != NULL ? text_copy(value) : NULL;
}

static void count_set(const struct error *failure)
{
    if (!call_lock()) {
        return;
    }
    remember(&history.evidence_failure, failure != NULL ? failure->message : NULL);
    if (failure == NULL) {
        history.counters.evidence_written++;
        remember(&history.last_evidence, running->store.path.data);
    } else {
        history.counters.evidence_failed++;
    }
    call_unlock();
}

/* `failure` is NULL if there is a set to read. */
static void finish(const struct error *failure)
{
    struct event *event = &running->event;
    event->error = failure != NULL ? error_code_name(failure->code) : NULL;
    event_put_figure(event, "file_bytes", running->store.bytes);
    events_add(event);
    count_set(failure);
    if (failure == NULL) {
        settings_log("wrote evidence to %s", running->store.path.data);
    } else {
        settings_log("cannot write evidence: %s", failure->message);
    }
    evidence_store_close(&running->store);
    json_decref(running->summary);
    memory_free(running);
    running = NULL;
    memory_release_spare();
}

/* `cause` is why the dump is given up, or NULL. */
static void end_dump(const struct error *cause)
{
    struct error err = {0};
    json_t *result = running->is_dumping ? call_finish_at_once(&running->call, &err) : NULL;
    bool ok = cause == NULL && result != NULL && evidence_store_commit(&running->store, &err);
    if (!ok) {
        evidence_store_discard(&running->store);
    }
    conclude_part("heap", EVIDENCE_HEAP, ok, cause != NULL ? cause : &err);
    if (ok) {
        json_object_del(result, "modules");
        json_object_set(running->summary, "heap_dump", result);
    }
    json_decref(result);
    json_put_flag(running->summary, "finished", true);
    write_summary(&err);
    finish(NULL);
}

/* Our own check of the room can come too late. The kernel then kills the snapshot, which frees the
 * copies; where it would kill the host instead, there must be room to copy every page. */
static bool may_risk_snapshot(struct error *err)
{
    struct usage usage = reading_usage();
    uint64_t room = limit_read().room_bytes;
    return limit_spares_parent() || room / 9 * 8 >= usage.rss_bytes ||
           error_set(err, ERROR_NO_MEMORY,
                     "the kernel would kill the process along with its snapshot, "
                     "which may cost %s, and the memory limit leaves only %s",
                     units_bytes(usage.rss_bytes).text, units_bytes(room).text);
}

static void begin_dump(void)
{
    struct error err;
    json_t *params = json_pack("{s:s}", "format", "capture");
    if ((params != NULL || error_no_memory(&err)) && may_risk_snapshot(&err) &&
        evidence_store_create(&running->store, EVIDENCE_HEAP, &err)) {
        running->is_dumping = true;
        running->deadline_ns = clock_after_ms(MAX_DUMP_MS);
        call_start_for(&running->call, "heap_dump", params, automatic);
    } else {
        end_dump(&err);
    }
    json_decref(params);
}

static bool write_frame(void *context, const void *data, size_t size, struct error *err)
{
    return evidence_store_write(context, data, size, err);
}

static void step_dump(void)
{
    struct sink sink = {.write = write_frame, .context = &running->store};
    struct error err;
    enum call_event event = CALL_FRAME;
    if (clock_now_ns() >= running->deadline_ns) {
        error_set(&err, ERROR_TIMEOUT, "it was not done after %s", units_time(MAX_DUMP_MS).text);
        call_cancel(&running->call, &err);
    }
    for (int i = 0; event == CALL_FRAME && i < FRAMES_PER_STEP; i++) {
        call_tick(&running->call);
        event = call_step(&running->call);
        if (event == CALL_FRAME && !call_pass_frame(&running->call, &sink, &err)) {
            call_cancel(&running->call, &err);
        }
    }
    if (event == CALL_DONE) {
        end_dump(NULL);
    }
}

static json_t *summarize(const struct crossing *crossing, const struct memory_limit *limit)
{
    json_t *summary = json_object();
    program_put_name(summary);
    json_put_figure(summary, "pid", (uint64_t)system_process_id());
    json_put_figure(summary, "time_ms", clock_wall_ms());
    json_put_figure(summary, "dump_at_bytes", crossing->threshold_bytes);
    json_put_figure(summary, "dump_at_percent",
                    crossing->percent != 0 ? crossing->percent : FIGURE_UNKNOWN);
    json_put_figure(summary, "level_bytes", crossing->level_bytes);
    json_put_figure(summary, "rss_bytes", crossing->usage.rss_bytes);
    json_put_figure(summary, "swap_bytes", crossing->usage.swap_bytes);
    json_put_figure(summary, "threads", crossing->usage.threads);
    json_put_figure(summary, "limit_bytes", limit->limit_bytes);
    json_put_figure(summary, "limit_used_bytes", limit->used_bytes);
    json_put_flag(summary, "finished", false);
    return summary;
}

void evidence_begin(const struct crossing *crossing)
{
    struct event crossed;
    event_begin(&crossed, "dump_at", SOURCE_AUTOMATIC, clock_now_ns());
    event_put_figure(&crossed, "level_bytes", crossing->level_bytes);
    event_put_figure(&crossed, "dump_at_bytes", crossing->threshold_bytes);
    events_add(&crossed);
    running = memory_alloc(sizeof *running);
    if (running == NULL) {
        struct error shortage;
        error_no_memory(&shortage);
        count_set(&shortage);
        return;
    }
    event_begin(&running->event, "evidence", SOURCE_AUTOMATIC, clock_now_ns());
    struct memory_limit limit = limit_read();
    running->summary = summarize(crossing, &limit);
    struct error err;
    bool ok = evidence_store_open(&running->store, json_get_text(running->summary, "process"),
                                  crossing->is_retry ? history.last_evidence : NULL,
                                  limit.room_bytes, &err) &&
              write_summary(&err);
    event_end_phase(&running->event, "summary", clock_now_ns());
    if (!ok) {
        finish(&err);
    }
}

bool evidence_is_running(void)
{
    return running != NULL;
}

bool evidence_step(void)
{
    if (running->is_dumping) {
        step_dump();
    } else if (running->next_part < COUNT_OF(parts)) {
        write_part(&parts[running->next_part++]);
    } else {
        begin_dump();
    }
    return running != NULL;
}

void evidence_cancel(void)
{
    struct error err;
    error_set(&err, ERROR_BUSY, "the agent's thread had to leave");
    end_dump(&err);
    call_abandon_restore();
}

void evidence_forget(void)
{
    running = NULL;
}
