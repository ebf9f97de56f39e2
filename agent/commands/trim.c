#include "agent/allocators/allocator.h"
#include "agent/commands/handler.h"
#include "agent/host/usage.h"
#include "common/os/system.h"

static uint64_t held_bytes(const struct usage *usage)
{
    return usage->rss_bytes + (usage->swap_bytes != FIGURE_UNKNOWN ? usage->swap_bytes : 0);
}

static bool predict(const struct allocator *allocator, json_t *result, struct error *err)
{
    struct heap_survey survey = {0};
    bool ok = allocator->survey != NULL
                  ? allocator->survey(NULL, &survey, err)
                  : allocator_unsupported(allocator, "predict a trim of", err);
    json_put_figure(result, "reclaimable_bytes", survey.reclaimable_bytes);
    json_put_figure(result, "free_bytes", survey.free_bytes);
    ARRAY_FREE(&survey.areas);
    return ok;
}

static bool run(const json_t *params, json_t *result, struct error *err)
{
    const struct allocator *allocator = allocator_active();
    if (json_get_flag(params, "dry_run")) {
        return predict(allocator, result, err);
    }
    if (allocator->trim == NULL) {
        return allocator_unsupported(allocator, "trim", err);
    }
    struct usage before;
    struct usage after;
    if (!usage_read(&before, err)) {
        return false;
    }
    uint64_t start_ns = clock_now_ns();
    if (!allocator->trim(err)) {
        return false;
    }
    double duration_ms = clock_ms_since(start_ns);
    if (!usage_read(&after, err)) {
        return false;
    }
    json_put_figure(result, "rss_before_bytes", before.rss_bytes);
    json_put_figure(result, "rss_after_bytes", after.rss_bytes);
    json_put_figure(result, "swap_before_bytes", before.swap_bytes);
    json_put_figure(result, "swap_after_bytes", after.swap_bytes);
    json_put_figure(result, "released_bytes",
                    held_bytes(&before) - min_u64(held_bytes(&after), held_bytes(&before)));
    json_put_real(result, "duration_ms", duration_ms);
    if (held_bytes(&after) > held_bytes(&before) + MIB) {
        json_put_note(result, "the process grew during the trim, which hides what was released");
    }
    return true;
}

const struct handler handler_trim = {.run = run};
