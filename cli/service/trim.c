#include <inttypes.h>

#include "cli/render/table.h"
#include "cli/service/summary.h"

/* A page that processes share goes back to the system only when the last of them releases it, and
 * by then it is that one's alone. So the private pages that each has lost add up to the total. */
static uint64_t trim_one(struct roster *roster, size_t index, json_t *result)
{
    struct entry *entry = &roster->entries.items[index];
    struct sharing before;
    struct sharing after;
    bool is_known = sharing_read(&entry->process, &before);
    if (!roster_ask(roster, index, false)) {
        return 0;
    }
    uint64_t bytes = roster_figure(entry->result, "released_bytes");
    if (!is_known || !sharing_read(&entry->process, &after)) {
        json_put_note_once(result, "pages that processes shared may be counted more than once");
        return bytes;
    }
    uint64_t unshared_bytes = before.shared_anonymous_bytes -
                              min_u64(after.shared_anonymous_bytes, before.shared_anonymous_bytes);
    bytes -= min_u64(unshared_bytes, bytes);
    json_put_figure(entry->result, "own_released_bytes", bytes);
    return bytes;
}

static void trim(struct roster *roster, json_t *result)
{
    /* The agents' own memory must not count against the trim. */
    for (size_t i = 0; i < roster->entries.count; i++) {
        roster_ask(roster, i, true);
    }
    uint64_t before_bytes = roster_measure(roster);
    uint64_t released_bytes = 0;
    double duration_ms = 0;
    bool any = false;
    for (size_t i = 0; i < roster->entries.count; i++) {
        const struct entry *entry = &roster->entries.items[i];
        released_bytes += trim_one(roster, i, result);
        duration_ms += json_number_value(json_object_get(entry->result, "duration_ms"));
        any = any || entry->has_answered;
    }
    if (any) {
        json_put_figure(result, "released_bytes", released_bytes);
        json_put_real(result, "duration_ms", duration_ms);
    }
    json_put_figure(result, "pss_before_bytes", before_bytes);
    json_put_figure(result, "pss_after_bytes", roster_measure(roster));
}

/* The free pages that a fork still shares are its parent's to count. */
static uint64_t own_prediction(const struct entry *entry)
{
    uint64_t bytes = roster_figure(entry->result, "reclaimable_bytes");
    if (entry->origin == NULL) {
        return bytes;
    }
    uint64_t inherited = min_u64(roster_figure(entry->origin->result, "reclaimable_bytes"),
                                 entry->sharing.shared_anonymous_bytes);
    return min_u64(bytes - min_u64(inherited, bytes), entry->sharing.private_anonymous_bytes);
}

static void predict(struct roster *roster, json_t *result)
{
    for (size_t i = 0; i < roster->entries.count; i++) {
        roster_ask(roster, i, false);
    }
    json_put_figure(result, "pss_bytes", roster_measure(roster));
    uint64_t total_bytes = 0;
    uint64_t plain_bytes = 0;
    for (size_t i = 0; i < roster->entries.count; i++) {
        const struct entry *entry = &roster->entries.items[i];
        if (entry->has_answered) {
            total_bytes += own_prediction(entry);
            plain_bytes += roster_figure(entry->result, "reclaimable_bytes");
            json_put_figure(entry->result, "own_reclaimable_bytes", own_prediction(entry));
            json_put_figure(result, "reclaimable_bytes", total_bytes);
        }
    }
    if (plain_bytes >= total_bytes + MIB) {
        json_put_note(result,
                      "the processes' own predictions add up to %s; the total is an estimate, "
                      "which counts the free pages that workers inherited once",
                      units_bytes(plain_bytes).text);
    }
}

static bool run(struct roster *roster, json_t *result, struct error *err)
{
    (void)err;
    (json_get_flag(roster->values, "dry_run") ? predict : trim)(roster, result);
    roster_put(roster, result);
    return true;
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    const json_t *processes = json_object_get(result, "processes");
    size_t count = json_array_size(processes) - roster_figure(result, "failed_processes");
    const char *noun = count == 1 ? "process" : "processes";
    bool is_dry = json_get_flag(values, "dry_run");
    if (count == 0) {
        buffer_printf(out, "No process answered\n");
    } else if (is_dry) {
        buffer_printf(out, "A trim of %zu %s would release %s\n", count, noun,
                      label_bytes(result, "reclaimable_bytes").text);
    } else {
        buffer_printf(out, "Released %s from %zu %s in %s\nPSS  %s  ->  %s\n",
                      label_bytes(result, "released_bytes").text, count, noun,
                      label_time(result, "duration_ms").text,
                      label_bytes(result, "pss_before_bytes").text,
                      label_bytes(result, "pss_after_bytes").text);
    }
    buffer_printf(out, "\n");
    struct table table = {.alignment = "rrl"};
    table_row(&table, "PID\t%s\tProgram", is_dry ? "Reclaimable" : "Released");
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        struct buffer remark = {0};
        roster_append_remark(process, &remark);
        table_row(
            &table, "%" PRIu64 "\t%s\t%s", json_get_figure(process, "pid"),
            label_bytes(process, is_dry ? "own_reclaimable_bytes" : "own_released_bytes").text,
            buffer_text(&remark));
        buffer_free(&remark);
    }
    table_flush(&table, out);
}

const struct summary summary_trim = {run, render};
