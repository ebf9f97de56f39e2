#include "cli/commands/view.h"
#include "cli/diagnose/prediction.h"
#include "cli/render/resident.h"

/* Returns the plan, or a new one, or NULL. */
static json_t *refine(struct task *task, json_t *plan, struct error *err)
{
    struct error cause;
    json_t *measured = task_call(task, "heaps", NULL, NULL, &cause);
    json_t *refined = plan != NULL ? plan : json_object();
    if (measured != NULL && prediction_refine(refined, measured)) {
        json_object_set(refined, "pause_ms", json_object_get(measured, "pause_ms"));
    } else if (plan == NULL) {
        json_decref(refined);
        refined = NULL;
        if (measured == NULL && cause.code != ERROR_UNSUPPORTED) {
            *err = cause;
        }
    } else if (measured == NULL && prediction_is_rough(plan)) {
        json_put_note(plan, "no snapshot could tell which free pages are resident: %s",
                      cause.message);
    }
    json_decref(measured);
    return refined;
}

static json_t *run(struct task *task, struct error *err)
{
    const struct session *session = task->session;
    json_t *result = task_call(task, task->command, task->params, NULL, err);
    bool is_core = session->local != NULL && !session->is_outside;
    if (!json_get_flag(task->values, "dry_run") || is_core ||
        (result == NULL && err->code != ERROR_UNSUPPORTED) ||
        session_find_command(session, "heaps") == NULL) {
        return result;
    }
    /* From outside, only a walk finds the further heaps. */
    return prediction_is_rough(result) || session->is_outside ? refine(task, result, err) : result;
}

static void render_plan(const json_t *result, struct buffer *out)
{
    buffer_printf(out, "A trim would release %s", label_bytes(result, "reclaimable_bytes").text);
    if (json_get_figure(result, "free_bytes") != FIGURE_UNKNOWN) {
        buffer_printf(out, " of the %s that the allocator counts as free",
                      label_bytes(result, "free_bytes").text);
    }
    buffer_printf(out, "\n");
    const json_t *heaps = json_object_get(result, "heaps");
    struct table table = {.alignment = "lr", .indent = "  "};
    for (size_t i = 0; json_array_size(heaps) > 1 && i < json_array_size(heaps); i++) {
        const json_t *heap = json_array_get(heaps, i);
        if (json_get_figure(heap, "reclaimable_bytes") != 0) {
            table_bytes(&table, resident_heap_name(heap).text, heap, "reclaimable_bytes");
        }
    }
    table_flush(&table, out);
}

static void render(const json_t *result, const json_t *values, struct buffer *out)
{
    if (json_get_flag(values, "dry_run")) {
        render_plan(result, out);
        return;
    }
    buffer_printf(out, "Released %s in %s\n", label_bytes(result, "released_bytes").text,
                  label_time(result, "duration_ms").text);
    struct table table = {.alignment = "lrlr"};
    table_row(&table, "RSS\t%s\t->\t%s", label_bytes(result, "rss_before_bytes").text,
              label_bytes(result, "rss_after_bytes").text);
    table_row(&table, "Swap\t%s\t->\t%s", label_bytes(result, "swap_before_bytes").text,
              label_bytes(result, "swap_after_bytes").text);
    table_flush(&table, out);
}

const struct view view_trim = {.run = run, .render = render};
