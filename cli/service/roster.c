#include "cli/service/roster.h"

#include <string.h>

#include "cli/fleet/fleet.h"
#include "cli/render/console.h"
#include "cli/render/skipped.h"

enum {
    MAX_TITLE_BYTES = 34
};

uint64_t roster_figure(const json_t *object, const char *key)
{
    uint64_t value = json_get_figure(object, key);
    /* No true figure is this large, and sums of smaller ones do not overflow. */
    return value < UINT64_C(1) << 48 ? value : 0;
}

/* Arguments may hold secrets, but a title such as "postgres: walwriter" tells a worker's role. */
static void put_identity(const struct process *process, json_t *result)
{
    struct buffer text = {0};
    json_put_figure(result, "pid", (uint64_t)process->pid);
    json_put_figure(result, "parent_pid", (uint64_t)process->parent_pid);
    fleet_append_name(process, &text);
    json_put_text(result, "program", buffer_text(&text));
    buffer_free(&text);
    process_append_command(process, &text);
    size_t word = strcspn(buffer_text(&text), " ");
    if (word > 1 && text.data[word - 1] == ':') {
        size_t size = min_u64(text.size, MAX_TITLE_BYTES);
        while (size > 0 && size < text.size && text.data[size] != ' ') {
            size--;
        }
        text.data[size] = '\0';
        json_put_text(result, "title", text.data);
    }
    buffer_free(&text);
}

bool roster_fill(struct roster *roster, struct error *err)
{
    for (size_t i = roster->entries.count; i < roster->sessions->count; i++) {
        struct entry entry = {.process = roster->sessions->items[i].process,
                              .result = json_object()};
        if (entry.result == NULL || !ARRAY_PUSH(&roster->entries, entry)) {
            json_decref(entry.result);
            return error_no_memory(err);
        }
        put_identity(&entry.process, entry.result);
        if (roster->sessions->items[i].has_failed) {
            struct error cause;
            error_set(&cause, ERROR_FAILED, "an earlier command failed on process %d",
                      entry.process.pid);
            console_put_error(entry.result, &cause);
        }
    }
    return true;
}

bool roster_ask(struct roster *roster, size_t index, bool only_reach)
{
    struct session *session = &roster->sessions->items[index];
    struct entry *entry = &roster->entries.items[index];
    if (session->has_failed) {
        return false;
    }
    struct error err;
    json_t *answer = roster->ask(roster->context, session, only_reach, &err);
    if (answer == NULL) {
        session->has_failed = true;
        console_put_error(entry->result, &err);
        return false;
    }
    /* An agent's answer must not set the process's identity, or say whether it has failed. */
    json_object_del(answer, "error");
    json_object_del(answer, "title");
    json_object_update_missing(entry->result, answer);
    json_decref(answer);
    entry->has_answered = !only_reach;
    return true;
}

static const struct entry *find_origin(const struct roster *roster, const struct entry *child)
{
    for (size_t i = 0; child->sharing.is_fork && i < roster->entries.count; i++) {
        const struct entry *parent = &roster->entries.items[i];
        if (parent->process.pid == child->process.parent_pid && parent->is_measured &&
            parent->sharing.family == child->sharing.family) {
            return parent;
        }
    }
    return NULL;
}

uint64_t roster_measure(struct roster *roster)
{
    struct entry *end = roster->entries.items + roster->entries.count;
    uint64_t pss_bytes = FIGURE_UNKNOWN;
    sharing_step_aside();
    for (struct entry *entry = roster->entries.items; entry < end; entry++) {
        entry->is_measured = sharing_read(&entry->process, &entry->sharing);
        if (entry->is_measured) {
            pss_bytes = figure_or_zero(pss_bytes) + entry->sharing.pss_bytes;
        } else {
            entry->sharing = (struct sharing){0};
        }
    }
    for (struct entry *entry = roster->entries.items; entry < end; entry++) {
        entry->origin = find_origin(roster, entry);
    }
    return pss_bytes;
}

/* A note that several processes have is given once. */
static void put_notes(const struct roster *roster, json_t *result)
{
    json_t *pids_by_note = json_object();
    for (size_t i = 0; i < roster->entries.count; i++) {
        const struct entry *entry = &roster->entries.items[i];
        const json_t *notes = json_object_get(entry->result, "notes");
        for (size_t j = 0; j < json_array_size(notes); j++) {
            const char *note = json_string_value(json_array_get(notes, j));
            if (note != NULL) {
                json_t *pids = json_object_get(pids_by_note, note);
                json_array_append_new(pids != NULL ? pids : json_put_array(pids_by_note, note),
                                      json_integer(entry->process.pid));
            }
        }
    }
    const char *note = NULL;
    json_t *pids = NULL;
    json_object_foreach (pids_by_note, note, pids) {
        int first = (int)json_integer_value(json_array_get(pids, 0));
        if (json_array_size(pids) == 1) {
            json_put_note(result, "in %d: %s", first, note);
        } else {
            json_put_note(result, "in %d and %zu more: %s", first, json_array_size(pids) - 1, note);
        }
    }
    json_decref(pids_by_note);
}

void roster_put(const struct roster *roster, json_t *result)
{
    json_t *processes = json_put_array(result, "processes");
    size_t failed = 0;
    size_t hidden = 0;
    for (size_t i = 0; i < roster->entries.count; i++) {
        const struct entry *entry = &roster->entries.items[i];
        json_array_append(processes, entry->result);
        failed += json_object_get(entry->result, "error") != NULL ? 1 : 0;
        if (!entry->is_measured && process_is_alive(&entry->process)) {
            hidden++;
        } else if (!entry->is_measured) {
            json_put_flag(entry->result, "has_ended", true);
        }
    }
    json_put_figure(result, "failed_processes", failed);
    if (failed > 0) {
        json_put_note(result, "the command failed on %zu of the %zu processes", failed,
                      roster->entries.count);
    }
    if (hidden > 0) {
        json_put_note(result, "PSS leaves out %zu of the processes, whose memory we may not see",
                      hidden);
    }
    if (roster->sessions->count > 0) {
        skipped_put(&roster->sessions->items[0], result);
    }
    put_notes(roster, result);
}

void roster_append_remark(const json_t *process, struct buffer *out)
{
    const char *title = json_get_text(process, "title");
    buffer_printf(out, "%s", title[0] != '\0' ? title : json_get_text(process, "program"));
    if (json_get_flag(process, "has_ended")) {
        buffer_printf(out, " (ended)");
    } else if (json_object_get(process, "error") != NULL) {
        buffer_printf(out, " (failed)");
    } else if (json_get_flag(process, "is_new")) {
        buffer_printf(out, " (new)");
    }
}

void roster_free(struct roster *roster)
{
    for (size_t i = 0; i < roster->entries.count; i++) {
        json_decref(roster->entries.items[i].result);
    }
    ARRAY_FREE(&roster->entries);
}
