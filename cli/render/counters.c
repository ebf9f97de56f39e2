#include "cli/render/counters.h"

#include "cli/render/table.h"

static bool has(const json_t *counters, const char *key)
{
    return json_integer_value(json_object_get(counters, key)) > 0;
}

void counters_render(const json_t *result, struct buffer *out)
{
    const json_t *counters = json_object_get(result, "counters");
    bool trims = has(counters, "auto_trims") || has(counters, "auto_trims_skipped") ||
                 has(counters, "auto_trims_deferred");
    bool dumps = has(counters, "evidence_written") || has(counters, "evidence_failed");
    buffer_printf(out, "%s", has(counters, "samples") || trims || dumps ? "\n" : "");
    if (has(counters, "samples")) {
        buffer_printf(out, "Samples: %s, in %s\n", label_count(counters, "samples").text,
                      label_time(counters, "sampler_ms").text);
    }
    if (trims) {
        buffer_printf(
            out, "Automatic trims: %s, which released %s in %s; rounds skipped: %s, deferred: %s\n",
            label_count(counters, "auto_trims").text,
            label_bytes(counters, "auto_trim_released_bytes").text,
            label_time(counters, "auto_trim_ms").text,
            label_count(counters, "auto_trims_skipped").text,
            label_count(counters, "auto_trims_deferred").text);
    }
    if (dumps) {
        buffer_printf(out, "Sets of evidence: %s written, %s failed\n",
                      label_count(counters, "evidence_written").text,
                      label_count(counters, "evidence_failed").text);
    }
}
