#include <inttypes.h>
#include <string.h>

#include "cli/render/console.h"
#include "cli/render/rate.h"
#include "cli/render/table.h"
#include "cli/service/findings.h"
#include "cli/service/summary.h"
#include "common/os/system.h"

enum {
    SIZE_COLUMNS = 10,
    INDENT = SIZE_COLUMNS + 2,
    MAX_ROWS = 20
};

static void put_own_figures(struct entry *entry)
{
    uint64_t copied_bytes = entry->origin != NULL
                                ? sharing_count_copied(&entry->process, &entry->origin->process)
                                : FIGURE_UNKNOWN;
    entry->copied_bytes = figure_or_zero(copied_bytes);
    /* What it said itself was true before the others had their agents, or before it ended. */
    json_object_del(entry->result, "pss_bytes");
    if (!entry->is_measured) {
        return;
    }
    if (!entry->has_answered) {
        json_put_figure(entry->result, "rss_bytes", entry->sharing.rss_bytes);
    }
    json_put_figure(entry->result, "pss_bytes", entry->sharing.pss_bytes);
    json_put_figure(entry->result, "private_bytes", entry->sharing.private_bytes);
    json_put_figure(entry->result, "copied_bytes", copied_bytes);
}

static void put_totals(const struct roster *roster, uint64_t pss_bytes, json_t *result)
{
    struct sharing sums = {0};
    for (size_t i = 0; i < roster->entries.count; i++) {
        const struct sharing *sharing = &roster->entries.items[i].sharing;
        sums.rss_bytes += sharing->rss_bytes;
        sums.anonymous_pss_bytes += sharing->anonymous_pss_bytes;
        sums.shared_memory_pss_bytes += sharing->shared_memory_pss_bytes;
        sums.swap_pss_bytes += sharing->swap_pss_bytes;
    }
    uint64_t anonymous_bytes = min_u64(sums.anonymous_pss_bytes, pss_bytes);
    uint64_t shared_bytes = min_u64(sums.shared_memory_pss_bytes, pss_bytes - anonymous_bytes);
    json_put_figure(result, "pss_bytes", pss_bytes);
    json_t *parts = json_put_object(result, "proportional");
    json_put_figure(parts, "anonymous_bytes", anonymous_bytes);
    json_put_figure(parts, "shared_bytes", shared_bytes);
    json_put_figure(parts, "files_bytes", pss_bytes - anonymous_bytes - shared_bytes);
    json_put_figure(result, "swap_pss_bytes", sums.swap_pss_bytes);
    json_put_figure(result, "rss_sum_bytes", sums.rss_bytes);
}

/* Processes that started meanwhile count in the total. Examining them too might never end. */
static bool add_newcomers(struct roster *roster, json_t *result, struct error *err)
{
    size_t known = roster->entries.count;
    if (!service_add_new(roster->service, roster->sessions, err) || !roster_fill(roster, err)) {
        return false;
    }
    for (size_t i = known; i < roster->entries.count; i++) {
        json_put_flag(roster->entries.items[i].result, "is_new", true);
    }
    if (roster->entries.count > known) {
        json_put_note(
            result,
            "%zu of the processes started while the command ran, so they count only in the PSS",
            roster->entries.count - known);
    }
    if (roster->service->snapshots > 0) {
        json_put_note(result, "PSS is too low, since another command's snapshot has a share of it");
    }
    return true;
}

/* What a process held when it ended is no longer a part of the service. */
static void forget_ended(struct roster *roster, json_t *result)
{
    for (size_t i = 0; i < roster->entries.count; i++) {
        struct entry *entry = &roster->entries.items[i];
        if (entry->has_answered && !entry->is_measured && !process_is_alive(&entry->process)) {
            entry->has_answered = false;
            json_put_note(result, "process %d has ended since, and its findings are left out",
                          entry->process.pid);
        }
    }
}

static uint64_t shared_memory_bytes(const struct roster *roster)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < roster->entries.count; i++) {
        bytes += roster->entries.items[i].sharing.shared_memory_pss_bytes;
    }
    return bytes;
}

/* Returns the shared memory before the processes are watched, or FIGURE_UNKNOWN if they are not. */
static uint64_t begin_watching(struct roster *roster)
{
    uint64_t each_ms = json_get_figure(roster->values, "for");
    if (each_ms == FIGURE_UNKNOWN) {
        return FIGURE_UNKNOWN;
    }
    if (roster->entries.count > 1) {
        console_notice("watching %zu processes one after another, which takes over %s",
                       roster->entries.count,
                       units_time((double)each_ms * (double)roster->entries.count).text);
    }
    roster_measure(roster);
    return shared_memory_bytes(roster);
}

static bool run(struct roster *roster, json_t *result, struct error *err)
{
    uint64_t start_ns = clock_now_ns();
    uint64_t shared_bytes = begin_watching(roster);
    for (size_t i = 0; i < roster->entries.count; i++) {
        roster_ask(roster, i, false);
    }
    /* PSS is measured only now, since a snapshot takes half of its process's. */
    if (!add_newcomers(roster, result, err)) {
        return false;
    }
    uint64_t pss_bytes = roster_measure(roster);
    forget_ended(roster, result);
    for (size_t i = 0; i < roster->entries.count; i++) {
        put_own_figures(&roster->entries.items[i]);
    }
    if (pss_bytes != FIGURE_UNKNOWN) {
        put_totals(roster, pss_bytes, result);
    }
    uint64_t now_bytes = shared_memory_bytes(roster);
    struct shared_growth growth = {now_bytes - min_u64(shared_bytes, now_bytes),
                                   (uint64_t)clock_ms_since(start_ns)};
    bool ok = service_findings_put(roster, growth, result, err);
    /* A process's own findings count all that it shares, so they are left out. */
    for (size_t i = 0; i < roster->entries.count; i++) {
        json_object_del(roster->entries.items[i].result, "findings");
    }
    roster_put(roster, result);
    return ok;
}

static void append_totals(const json_t *result, struct buffer *out)
{
    static const char *const parts[][2] = {
        {"  heaps and other anonymous memory", "anonymous_bytes"},
        {"  shared memory", "shared_bytes"},
        {"  files", "files_bytes"}};
    const json_t *proportional = json_object_get(result, "proportional");
    struct table table = {.alignment = "lrr"};
    table_bytes(&table, "PSS, which counts a shared page once", result, "pss_bytes");
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        uint64_t bytes = roster_figure(proportional, parts[i][1]);
        if (bytes > 0) {
            table_row(&table, "%s\t%s\t%s", parts[i][0], units_bytes(bytes).text,
                      label_share(bytes, json_get_figure(result, "pss_bytes")).text);
        }
    }
    if (roster_figure(result, "swap_pss_bytes") > 0) {
        table_bytes(&table, "Swap", result, "swap_pss_bytes");
    }
    table_bytes(&table, "RSS, added up", result, "rss_sum_bytes");
    table_flush(&table, out);
}

static void append_processes(const json_t *result, struct buffer *out)
{
    json_t *processes = json_copy(json_object_get(result, "processes"));
    size_t count = json_array_size(processes);
    if (count > MAX_ROWS) {
        out->failed = out->failed || !json_sort_down(processes, "pss_bytes");
    }
    struct table table = {.alignment = "rrrrrl"};
    table_row(&table, "PID\tPSS\tPrivate\tCopied\tRSS\tProgram");
    for (size_t i = 0; i < min_u64(count, MAX_ROWS); i++) {
        const json_t *process = json_array_get(processes, i);
        struct buffer remark = {0};
        roster_append_remark(process, &remark);
        table_row(&table, "%" PRIu64 "\t%s\t%s\t%s\t%s\t%s", json_get_figure(process, "pid"),
                  label_bytes(process, "pss_bytes").text,
                  label_bytes(process, "private_bytes").text,
                  label_bytes(process, "copied_bytes").text, label_bytes(process, "rss_bytes").text,
                  buffer_text(&remark));
        buffer_free(&remark);
    }
    buffer_printf(out, "\n");
    table_flush(&table, out);
    if (count > MAX_ROWS) {
        buffer_printf(out, "and %zu smaller; --json has them all\n", count - MAX_ROWS);
    }
    json_decref(processes);
}

/* The size stands in the margin. A holder's command is never broken, so that it can be copied. */
static void append_finding(const json_t *finding, uint64_t span_ms, struct buffer *out)
{
    const char *kind = json_get_text(finding, "kind");
    const char *where = json_get_text(finding, "where");
    bool is_growth = strcmp(kind, "growth") == 0;
    struct label size = (is_growth ? label_bytes_change : label_bytes)(finding, "bytes");
    buffer_printf(out, "\n%*s  %s%s%s\n", SIZE_COLUMNS,
                  json_get_figure(finding, "bytes") != 0 ? size.text : "", kind,
                  where[0] != '\0' ? " " : "", where);
    table_wrap(out, INDENT, json_get_text(finding, "summary"));
    if (is_growth) {
        rate_append(finding, span_ms, INDENT, out);
    }
    struct buffer advice = {0};
    buffer_printf(&advice, "-> %s", json_get_text(finding, "advice"));
    if (strcmp(kind, "holder") == 0 || is_growth) {
        buffer_printf(out, "%*s%s\n", INDENT, "", buffer_text(&advice));
    } else {
        table_wrap(out, INDENT, buffer_text(&advice));
    }
    out->failed = out->failed || advice.failed;
    buffer_free(&advice);
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    append_totals(result, out);
    append_processes(result, out);
    const json_t *findings = json_object_get(result, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        append_finding(json_array_get(findings, i), json_get_figure(values, "for"), out);
    }
    if (json_array_size(findings) == 0) {
        buffer_printf(out, "\nNo verdict: nothing stands out in the part that could be examined\n");
    }
    const json_t *processes = json_object_get(result, "processes");
    for (size_t i = 0, written = 0; i < json_array_size(processes); i++) {
        const char *file = json_get_text(json_array_get(processes, i), "file");
        if (file[0] != '\0') {
            buffer_printf(out, "%sWrote %s\n", written++ == 0 ? "\n" : "", file);
        }
    }
}

const struct summary summary_diagnose = {run, render};
