#include <string.h>

#include "cli/commands/view.h"
#include "cli/fleet/round.h"
#include "cli/fleet/watch_table.h"
#include "cli/render/console.h"
#include "cli/render/skipped.h"
#include "cli/terminal/screen.h"
#include "common/os/system.h"

enum {
    DEFAULT_TIMEOUT_MS = 1000,
    /* The search for new processes reads all of /proc, so it rests this many times as long as it
     * worked, or up to the limit. */
    SEARCH_REST_FACTOR = 20,
    MAX_SEARCH_REST_MS = 5000
};

/* What is remembered of a process from one line to the next. */
struct history {
    uint64_t rss_bytes[WATCH_TREND_LENGTH]; /* the latest last */
    size_t count;
    uint64_t heap_in_use_bytes;
    bool is_silent;
    bool has_ended;
};

struct watch {
    struct joint_task *task;
    member_list members;
    ARRAY(struct history) histories; /* both in the order of the sessions */
    uint64_t next_search_ns;
    struct watch_table table;
    uint64_t interval_ms;
    size_t lines_since_heading; /* 0 before the first */
    bool was_answered;
};

static void put_change(json_t *line, const char *key, uint64_t now, uint64_t before)
{
    if (now != FIGURE_UNKNOWN && before != FIGURE_UNKNOWN) {
        json_object_set_new(line, key, json_integer((json_int_t)now - (json_int_t)before));
    }
}

static void put_changes(const struct watch *watch, struct history *history, json_t *line)
{
    uint64_t rss_bytes = json_get_figure(line, "rss_bytes");
    put_change(line, "rss_change_bytes", rss_bytes,
               history->count > 0 ? history->rss_bytes[history->count - 1] : FIGURE_UNKNOWN);
    if (history->count == WATCH_TREND_LENGTH) {
        history->count--;
        memmove(history->rss_bytes, history->rss_bytes + 1, history->count * sizeof(uint64_t));
    }
    history->rss_bytes[history->count++] = rss_bytes;

    uint64_t heap_bytes = json_get_figure(line, "heap_in_use_bytes");
    uint64_t age_ms = json_get_figure(line, "heap_age_ms");
    /* An agent that spares the allocator repeats its last reading, which is not "no change". */
    bool is_repeated = age_ms != FIGURE_UNKNOWN && age_ms >= watch->interval_ms / 2 &&
                       heap_bytes == history->heap_in_use_bytes;
    if (heap_bytes != FIGURE_UNKNOWN && !is_repeated) {
        put_change(line, "heap_in_use_change_bytes", heap_bytes, history->heap_in_use_bytes);
        history->heap_in_use_bytes = heap_bytes;
    }
}

/* The kernel's figures are there even while the agent is silent. */
static json_t *make_line(const struct watch *watch, struct member *member, struct history *history)
{
    static const char *const copied[] = {
        "rss_bytes",         "pss_bytes",        "pss_age_ms",  "swap_bytes",
        "heap_in_use_bytes", "heap_free_bytes",  "heap_age_ms", "threads",
        "limit_bytes",       "limit_used_bytes", "notes"};
    const struct process *process = &member->session->process;
    struct process now;
    struct error ignored;
    bool is_seen = process->pid != 0 && process_find(process->pid, &now, &ignored) &&
                   process_is_alive(process);
    json_t *line = json_object();
    json_put_figure(line, "time_ms", clock_wall_ms());
    member_put_identity(member, line);
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        json_object_set(line, copied[i], json_object_get(member->figures, copied[i]));
    }
    if (is_seen) {
        json_put_figure(line, "rss_bytes", now.rss_bytes);
        json_put_figure(line, "threads", now.threads);
    }
    put_changes(watch, history, line);
    if (member->figures == NULL) {
        /* For a process in a pid namespace that we do not see, only its socket tells. */
        history->has_ended =
            !is_seen && (process->pid != 0 || member->err.code == ERROR_UNREACHABLE);
        if (history->has_ended) {
            error_set(&member->err, ERROR_UNREACHABLE, "process %d has ended", process->pid);
        }
        console_put_error(line, &member->err);
    }
    return line;
}

static void append_heading(struct watch *watch, struct buffer *text)
{
    struct screen screen = screen_measure();
    /* The heading is repeated before it would scroll out of sight. */
    if (watch->lines_since_heading == 0 || screen.columns != watch->table.width ||
        (screen.rows > 0 && watch->lines_since_heading + watch->members.count >= screen.rows)) {
        watch->table.width = screen.columns;
        watch_table_append_heading(&watch->table, text);
        watch->lines_since_heading = 1;
    }
    watch->lines_since_heading += watch->members.count;
}

static bool print_line(struct watch *watch, size_t index, struct buffer *text, struct error *err)
{
    struct member *member = &watch->members.items[index];
    struct history *history = &watch->histories.items[index];
    json_t *line = make_line(watch, member, history);
    bool is_silent = member->figures == NULL;
    bool ok = true;
    if (json_get_flag(watch->task->common, "json")) {
        skipped_put(member->session, line);
        ok = console_json(stdout, line, err);
    } else {
        const char *silence = is_silent ? "no answer" : NULL;
        const char *remark = history->has_ended ? "ended" : silence;
        watch_table_append_line(&watch->table, line, history->rss_bytes, history->count, remark,
                                text);
        if (history->count == 1) {
            console_append_notes(line, text);
        }
        ok = console_text(stdout, text, err);
        if (is_silent && !history->is_silent && !history->has_ended) {
            console_notice("%s", member->err.message);
        }
    }
    history->is_silent = is_silent;
    watch->was_answered = watch->was_answered || !is_silent;
    watch->task->missed_some = watch->task->missed_some || is_silent;
    json_decref(line);
    return ok;
}

static bool print_round(struct watch *watch, struct error *err)
{
    struct buffer text = {0};
    append_heading(watch, &text);
    bool ok = true;
    for (size_t i = 0; ok && i < watch->members.count; i++) {
        ok = print_line(watch, i, &text, err);
    }
    buffer_free(&text);
    return ok;
}

/* Gives each session a member and a history. */
static bool follow_sessions(struct watch *watch, struct error *err)
{
    session_list *sessions = watch->task->sessions;
    for (size_t i = 0; i < sessions->count; i++) {
        if (i == watch->members.count &&
            !(ARRAY_PUSH(&watch->histories,
                         (struct history){.heap_in_use_bytes = FIGURE_UNKNOWN}) &&
              ARRAY_PUSH(&watch->members, (struct member){0}))) {
            return error_no_memory(err);
        }
        watch->members.items[i].session = &sessions->items[i];
    }
    if (!watch->table.has_several && (sessions->count > 1 || watch->task->is_service)) {
        watch->table.has_several = true;
        watch->lines_since_heading = 0;
    }
    return true;
}

static bool search(struct watch *watch, struct error *err)
{
    uint64_t start_ns = clock_now_ns();
    if (watch->task->renew == NULL ||
        (start_ns < watch->next_search_ns && watch->members.count > 0)) {
        return true;
    }
    bool ok = watch->task->renew(watch->task, err);
    watch->next_search_ns =
        clock_now_ns() +
        min_u64(SEARCH_REST_FACTOR * (clock_now_ns() - start_ns), MAX_SEARCH_REST_MS * NS_PER_MS);
    return ok && follow_sessions(watch, err);
}

/* Before the watch ends with its last process, it looks for a successor. */
static bool drop_ended(struct watch *watch, struct error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < watch->members.count; i++) {
        if (watch->histories.items[i].has_ended) {
            sessions_remove(watch->task->sessions, kept);
        } else {
            watch->histories.items[kept] = watch->histories.items[i];
            watch->members.items[kept++] = watch->members.items[i];
        }
    }
    watch->members.count = watch->histories.count = kept;
    return kept > 0 ? follow_sessions(watch, err) : search(watch, err);
}

static bool repeat(struct watch *watch, struct error *err)
{
    struct round_plan plan = {.timeout_ms = json_get_figure(watch->task->common, "timeout"),
                              .is_abandoned = screen_is_done};
    plan.timeout_ms = plan.timeout_ms != FIGURE_UNKNOWN ? plan.timeout_ms : DEFAULT_TIMEOUT_MS;
    uint64_t left = json_get_figure(watch->task->values, "count");
    for (bool is_first = true;; is_first = false) {
        uint64_t next_ns = clock_after_ms(watch->interval_ms);
        bool ok = (is_first || search(watch, err)) && round_run(&watch->members, plan, err) &&
                  (screen_is_done(0) || print_round(watch, err)) && drop_ended(watch, err);
        bool is_over = !ok || --left == 0 || watch->members.count == 0;
        if (screen_is_done(is_over ? 0 : next_ns)) {
            /* Whoever ends it has seen the lines that went unanswered. */
            watch->task->missed_some = watch->task->missed_some && !watch->was_answered;
            return true;
        }
        if (is_over) {
            return ok;
        }
    }
}

static bool run(struct joint_task *task, struct error *err)
{
    struct watch watch = {
        .task = task,
        .table = {.in_unicode = screen_shows_unicode()},
        .interval_ms = json_get_figure(task->values, "interval"),
    };
    screen_hold();
    bool ok = follow_sessions(&watch, err) && repeat(&watch, err);
    screen_release();
    members_free(&watch.members);
    ARRAY_FREE(&watch.histories);
    return ok;
}

const struct view view_watch = {.run_jointly = run};
