#include "agent/dispatch/baseline.h"

#include "common/os/system.h"

bool baseline_check(const struct baseline *baseline, const json_t *params, const char *command,
                    struct error *err)
{
    if (!json_get_flag(params, "diff") || baseline->text.size > 0) {
        return true;
    }
    error_set(err, ERROR_FAILED, "there is no baseline to compare with");
    return error_hint(err, "take one first: hpcmd PID %s --baseline", command);
}

bool baseline_apply(struct baseline *baseline, const json_t *params, json_t *result,
                    bool (*compare)(json_t *result, const json_t *before, struct error *err),
                    struct error *err)
{
    struct baseline fresh = {.taken_ns = clock_now_ns()};
    bool keeps = json_get_flag(params, "baseline");
    if (keeps) {
        json_append_to(&fresh.text, result);
    }
    bool ok = !fresh.text.failed || error_no_memory(err);
    if (ok && json_get_flag(params, "diff")) {
        json_t *before = json_loads(buffer_text(&baseline->text), 0, NULL);
        ok = before != NULL ? compare(result, before, err) : error_no_memory(err);
        json_put_real(result, "baseline_age_ms", clock_ms_since(baseline->taken_ns));
        json_decref(before);
    }
    if (ok && keeps) {
        json_put_flag(result, "baseline_taken", true);
        buffer_free(&baseline->text);
        *baseline = fresh;
    } else {
        buffer_free(&fresh.text);
    }
    return ok;
}
