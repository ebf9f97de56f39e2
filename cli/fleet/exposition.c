#include "cli/fleet/exposition.h"

#include <inttypes.h>
#include <string.h>

#include "common/array.h"
#include "common/text.h"

enum {
    MAX_LABEL_BYTES = 1024
};

struct family {
    const char *name; /* one that ends in _total is a counter, and its keys are under `counters` */
    const char *help;
    const char *key;
    const char *automatic_key; /* if there is one, the label `trigger` tells the two apart */
};

static const struct family families[] = {
    {"rss_bytes", "Resident memory.", "rss_bytes", NULL},
    {"pss_bytes", "Resident memory, with each shared page divided among its processes.",
     "pss_bytes", NULL},
    {"swap_bytes", "Memory that is swapped out.", "swap_bytes", NULL},
    {"threads", "Threads, with the agent's.", "threads", NULL},
    {"heap_in_use_bytes", "Heap that the program has allocated and not freed.", "heap_in_use_bytes",
     NULL},
    {"heap_free_bytes", "Heap that is free, resident or not.", "heap_free_bytes", NULL},
    {"heap_reclaimable_bytes", "Free heap that a trim would release.", "heap_reclaimable_bytes",
     NULL},
    {"heap_pinned_bytes", "Free heap that shares its pages with live blocks.", "heap_pinned_bytes",
     NULL},
    {"limit_bytes", "The memory limit of the process's cgroup.", "limit_bytes", NULL},
    {"limit_used_bytes", "What all processes in that cgroup use, less the file cache.",
     "limit_used_bytes", NULL},
    {"trims_total", "Trims of the heap.", "trims", "auto_trims"},
    {"trim_released_bytes_total", "Memory that trims have released.", "trim_released_bytes",
     "auto_trim_released_bytes"},
    {"trim_seconds_total", "Time that trims have taken.", "trim_ms", "auto_trim_ms"},
    {"trims_skipped_total", "Automatic trims that were not worth running.", "auto_trims_skipped",
     NULL},
    {"trims_deferred_total", "Automatic trims that were left out to back off.",
     "auto_trims_deferred", NULL},
    {"heap_dumps_total", "Heap dumps.", "heap_dumps", NULL},
    {"snapshot_pause_seconds_total", "Time for which snapshots have stopped the program.",
     "snapshot_pause_ms", NULL},
    {"evidence_written_total", "Times that dump_at has written its evidence.", "evidence_written",
     NULL},
    {"evidence_failed_total", "Times that dump_at has failed to.", "evidence_failed", NULL},
    {"sampler_seconds_total", "Time that the timeline's sampler has taken.", "sampler_ms", NULL},
};

static void append_label(const json_t *process, const char *key, struct buffer *out)
{
    const char *value = json_get_text(process, key);
    if (value[0] == '\0' || strlen(value) > MAX_LABEL_BYTES) {
        return;
    }
    buffer_printf(out, ",%s=\"", key);
    for (; *value != '\0'; value++) {
        buffer_append(out, "\\", *value == '\\' || *value == '"' ? 1 : 0);
        buffer_append(out, value, 1);
    }
    buffer_append(out, "\"", 1);
}

/* Appends the name and the labels that every series of a process has, but no closing brace. */
static void open_series(const char *name, const json_t *process, struct buffer *out)
{
    buffer_printf(out, "hpcmd_%s{pid=\"%" PRIu64 "\"", name, json_get_figure(process, "pid"));
    append_label(process, "program", out);
}

static void append_heading(const char *name, const char *help, struct buffer *out)
{
    buffer_printf(out, EXPOSITION_START "%s %s\n# TYPE hpcmd_%s %s\n", name, help, name,
                  text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void append_series(const char *name, const json_t *process, const char *key,
                          const char *labels, struct buffer *out)
{
    const json_t *value = json_object_get(
        text_ends_with(name, "_total") ? json_object_get(process, "counters") : process, key);
    bool is_time = text_ends_with(key, "_ms");
    if (!(is_time ? json_is_number(value) : json_is_integer(value)) ||
        json_number_value(value) < 0) {
        return;
    }
    open_series(name, process, out);
    if (is_time) {
        buffer_printf(out, "%s} %.12g\n", labels, json_number_value(value) / 1000);
    } else {
        buffer_printf(out, "%s} %" PRId64 "\n", labels, (int64_t)json_integer_value(value));
    }
}

static void append_family(const struct family *family, const json_t *processes, struct buffer *out)
{
    struct buffer series = {0};
    bool has_trigger = family->automatic_key != NULL;
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        append_series(family->name, process, family->key, has_trigger ? ",trigger=\"command\"" : "",
                      &series);
        if (has_trigger) {
            append_series(family->name, process, family->automatic_key, ",trigger=\"automatic\"",
                          &series);
        }
    }
    if (series.size > 0) {
        append_heading(family->name, family->help, out);
        buffer_append(out, series.data, series.size);
    }
    out->failed = out->failed || series.failed;
    buffer_free(&series);
}

void exposition_append(const json_t *processes, struct buffer *out)
{
    size_t count = json_array_size(processes);
    append_heading("agents", "Processes that were asked.", out);
    buffer_printf(out, "hpcmd_agents %" PRIu64 "\n", (uint64_t)count);
    if (count == 0) {
        return;
    }
    append_heading("up", "1 if the process's agent answered in time, else 0.", out);
    for (size_t i = 0; i < count; i++) {
        open_series("up", json_array_get(processes, i), out);
        buffer_printf(out, "} %d\n",
                      json_object_get(json_array_get(processes, i), "error") == NULL);
    }
    append_heading("process_info", "The process's cgroup, allocator and agent version.", out);
    for (size_t i = 0; i < count; i++) {
        const json_t *process = json_array_get(processes, i);
        open_series("process_info", process, out);
        append_label(process, "cgroup", out);
        append_label(process, "allocator", out);
        append_label(process, "version", out);
        buffer_printf(out, "} 1\n");
    }
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        append_family(&families[i], processes, out);
    }
}
