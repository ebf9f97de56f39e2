#include <inttypes.h>
#include <stdio.h>

#include "agent/dispatch/handler.h"
#include "agent/dispatch/sites.h"
#include "agent/track/latch.h"
#include "agent/track/linked_heaps.h"
#include "agent/track/profiler.h"
#include "common/os/system.h"

/* The result is built in the host, at about 3 KiB a site. The rest are summed up in one. */
enum {
    MAX_SITES = 10000
};

struct row {
    double weight; /* what the rows are chosen by */
    const struct site *site;
    struct site_totals now;
    struct site_totals before;
};

static json_int_t rounded(double value)
{
    return (json_int_t)(value + 0.5);
}

static void put_amount(json_t *object, const char *prefix, const char *name, double now,
                       double before, bool with_delta)
{
    char key[64];
    snprintf(key, sizeof key, "%s%s", prefix, name);
    json_object_set_new(object, key, json_integer(rounded(now)));
    if (with_delta) {
        snprintf(key, sizeof key, "%s%s_delta", prefix, name);
        json_object_set_new(object, key, json_integer(rounded(now) - rounded(before)));
    }
}

static void put_amounts(json_t *object, const char *prefix, const struct row *row, bool with_delta)
{
    put_amount(object, prefix, "live_bytes", row->now.live_bytes, row->before.live_bytes,
               with_delta);
    put_amount(object, prefix, "live_blocks", row->now.live_blocks, row->before.live_blocks,
               with_delta);
    put_amount(object, prefix, "allocated_bytes", row->now.allocated_bytes,
               row->before.allocated_bytes, with_delta);
    put_amount(object, prefix, "allocated_blocks", row->now.allocated_blocks,
               row->before.allocated_blocks, with_delta);
}

static void add_totals(struct site_totals *sum, const struct site_totals *more)
{
    *sum = (struct site_totals){sum->live_bytes + more->live_bytes,
                                sum->live_blocks + more->live_blocks,
                                sum->allocated_bytes + more->allocated_bytes,
                                sum->allocated_blocks + more->allocated_blocks,
                                sum->byte_ticks + more->byte_ticks,
                                sum->samples + more->samples,
                                (uint32_t)max_u64(sum->oldest_ticks, more->oldest_ticks)};
}

static void add_row(struct row *sum, const struct row *row)
{
    add_totals(&sum->now, &row->now);
    add_totals(&sum->before, &row->before);
}

static void put_site(json_t *item, struct site_writer *writer, const struct row *row,
                     bool with_delta)
{
    json_put_text(item, "kind", row->site->kind == SITE_MMAP ? "mmap" : "malloc");
    put_amounts(item, "", row, with_delta);
    json_put_figure(item, "live_samples", row->now.samples);
    if (row->now.live_bytes > 0) {
        json_put_figure(item, "oldest_ms", (uint64_t)row->now.oldest_ticks * SAMPLER_TICK_MS);
        json_put_figure(
            item, "mean_age_ms",
            (uint64_t)rounded(row->now.byte_ticks / row->now.live_bytes * SAMPLER_TICK_MS));
    }
    sites_put_stack(writer, item, row->site);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *first = left;
    const struct row *second = right;
    return (first->weight < second->weight) - (first->weight > second->weight);
}

static double live_change(const struct row *row)
{
    return __builtin_fabs(row->now.live_bytes - row->before.live_bytes);
}

/* A site may matter for its live bytes or for its allocated bytes, so its weight is the larger of
 * its two shares. */
static void weigh_rows(struct row *rows, size_t count)
{
    double live[SITE_MMAP + 1] = {1, 1};
    double allocated[SITE_MMAP + 1] = {1, 1};
    for (const struct row *row = rows; count > 0 && row < rows + count; row++) {
        live[row->site->kind] += live_change(row);
        allocated[row->site->kind] += row->now.allocated_bytes - row->before.allocated_bytes;
    }
    for (struct row *row = rows; count > 0 && row < rows + count; row++) {
        double live_share = live_change(row) / live[row->site->kind];
        double allocated_share =
            (row->now.allocated_bytes - row->before.allocated_bytes) / allocated[row->site->kind];
        row->weight = live_share > allocated_share ? live_share : allocated_share;
    }
}

static void put_rows(json_t *result, const struct row *rows, size_t count, bool with_delta)
{
    static const struct site others[] = {{.kind = SITE_MALLOC}, {.kind = SITE_MMAP}};
    struct row totals[COUNT_OF(others)] = {0};
    struct row rest[COUNT_OF(others)] = {{.site = &others[0]}, {.site = &others[1]}};
    struct site_writer writer = {0};
    double cut_bytes = 0;
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        add_row(&totals[rows[i].site->kind], &rows[i]);
        cut_bytes += rows[i].site->complete ? 0 : rows[i].now.allocated_bytes;
        if (i < MAX_SITES) {
            put_site(json_push_object(list), &writer, &rows[i], with_delta);
        } else {
            add_row(&rest[rows[i].site->kind], &rows[i]);
        }
    }
    for (size_t kind = 0; kind < COUNT_OF(rest); kind++) {
        if (rest[kind].now.allocated_blocks > 0) {
            put_site(json_push_object(list), &writer, &rest[kind], with_delta);
        }
    }
    put_amounts(result, "", &totals[SITE_MALLOC], with_delta);
    put_amounts(result, "mmap_", &totals[SITE_MMAP], with_delta);
    json_put_figure(result, "cut_stack_bytes", (uint64_t)rounded(cut_bytes));
    json_sort_down(list, with_delta ? "live_bytes_delta" : "live_bytes");
    json_object_set_new(result, "sites", list);
    sites_finish(&writer, result);
    if (count > MAX_SITES) {
        json_put_note(result, "%zu small sites are summed up in a site without frames",
                      count - MAX_SITES);
    }
    if (cut_bytes > 0) {
        double percent =
            100 * cut_bytes /
            (totals[SITE_MALLOC].now.allocated_bytes + totals[SITE_MMAP].now.allocated_bytes);
        json_put_note(
            result,
            "the stacks of %s%.1f%% of the allocated bytes end early: %s, or after %d frames",
            percent < 0.1 ? "under " : "", percent < 0.1 ? 0.1 : percent,
            sampler_state()->options.by_frame_pointers ? "in code without frame pointers"
                                                       : "in code without unwind tables",
            STACK_MAX_DEPTH);
    }
}

static bool put_sites(json_t *result, const struct sampler_state *state,
                      const struct site_totals *totals, uint32_t count, bool with_delta)
{
    const struct profile_baseline *baseline = profiler_baseline();
    ARRAY(struct row) rows = {0};
    bool ok = true;
    for (uint32_t id = 0; ok && id < count; id++) {
        struct row row = {.site = stack_table_site(state->stacks, id), .now = totals[id]};
        if (with_delta && id < baseline->count) {
            row.before = baseline->totals[id];
        }
        ok = row.site == NULL || row.now.allocated_blocks == 0 || ARRAY_PUSH(&rows, row);
    }
    weigh_rows(rows.items, rows.count);
    ARRAY_SORT(&rows, compare_rows);
    put_rows(result, rows.items, rows.count, with_delta);
    ARRAY_FREE(&rows);
    return ok;
}

static void put_summary(json_t *result, const struct sampler_state *state)
{
    uint64_t dropped = state->dropped;
    sites_put_settings(result);
    json_put_figure(result, "profiled_ms", (uint64_t)sampler_now() * SAMPLER_TICK_MS);
    json_put_figure(result, "dropped_samples", dropped);
    if (dropped > 0) {
        json_put_note(result,
                      "%" PRIu64 " samples were dropped, so the figures are too low; the tables "
                      "hold %zu live samples (see --max-samples) and %d stacks",
                      dropped, state->options.capacity, STACK_TABLE_CAPACITY);
    }
    if (latch_timeouts > 0) {
        json_put_note(result,
                      "a thread was suspended inside the profiler, and others went on without it, "
                      "so some samples may be missing or count as live after their free()");
    }
}

static bool run(const json_t *params, json_t *result, struct error *err)
{
    const struct sampler_state *state = profiler_running(err);
    if (state == NULL) {
        return false;
    }
    struct profile_baseline *baseline = profiler_baseline();
    bool with_delta = json_get_flag(params, "diff");
    if (with_delta && baseline->totals == NULL) {
        error_set(err, ERROR_FAILED, "this profile has no baseline to compare with");
        return error_hint(err, "take one first: hpcmd PID profile_dump --baseline");
    }
    uint32_t count = 0;
    struct site_totals *totals = profiler_add_up(state, &count);
    put_summary(result, state);
    bool ok = totals != NULL && put_sites(result, state, totals, count, with_delta);
    if (ok) {
        linked_heaps_note_growth(result);
    }
    if (with_delta) {
        json_put_real(result, "baseline_age_ms", clock_ms_since(baseline->taken_ns));
    }
    if (ok && json_get_flag(params, "baseline")) {
        struct site_totals *replaced = baseline->totals;
        baseline->totals = totals;
        baseline->count = count;
        baseline->taken_ns = clock_now_ns();
        totals = replaced;
        json_put_flag(result, "baseline_taken", true);
    }
    memory_free(totals);
    return ok || error_no_memory(err);
}

const struct handler handler_profile_dump = {
    .run = run, .asks_allocators = true, .journal = {.phase = "add_up"}};
