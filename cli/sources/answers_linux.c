#include "cli/sources/answers.h"

#include "cli/memory/guard.h"
#include "cli/sources/allocators.h"
#include "cli/sources/engine.h"
#include "common/os/limit.h"
#include "common/os/pss.h"
#include "common/os/subject.h"
#include "common/os/system.h"
#include "common/os/usage.h"
#include "protocol/commands.h"
#include "protocol/results/results.h"

struct question {
    struct image image;
    const json_t *params;
    struct sink file;
};

static struct memory_limit read_limit(void)
{
    struct memory_limit limit;
    return subject_get().folder != NULL && limit_read_other(subject_get().folder, &limit)
               ? limit
               : (struct memory_limit){FIGURE_UNKNOWN, FIGURE_UNKNOWN, FIGURE_UNKNOWN};
}

static bool dump_heap(struct question *question, json_t *result, struct error *err)
{
    return results_heap_dump(&question->image, question->params, question->file, result, err);
}

static bool count_types(struct question *question, json_t *result, struct error *err)
{
    /* The CLI has no other way to learn whether a core's program has debug information. */
    if (subject_is_core()) {
        results_put_modules(result, &question->image);
    }
    return results_heap_histogram(&question->image, question->params, result, err);
}

static bool measure_heaps(struct question *question, json_t *result, struct error *err)
{
    return results_heaps(&question->image, question->params, result, err);
}

static bool find_leaks(struct question *question, json_t *result, struct error *err)
{
    return results_leaks(&question->image, question->params, result, err);
}

static bool list_threads(struct question *question, json_t *result, struct error *err)
{
    return results_threads(&question->image, question->params, result, err);
}

static bool describe_malloc(struct question *question, json_t *result, struct error *err)
{
    if (json_get_flag(question->params, "raw")) {
        return error_set(err, ERROR_UNSUPPORTED,
                         "only an agent can ask for the allocator's report");
    }
    return allocator_active()->read_stats != NULL
               ? results_malloc_info(question->params, result, err)
               : allocators_explain_no_walk(err);
}

static bool list_maps(struct question *question, json_t *result, struct error *err)
{
    return results_maps(question->params, result, err);
}

static bool give_native_stats(struct question *question, json_t *result, struct error *err)
{
    (void)question;
    return results_native_stats(read_limit().limit_bytes, result, err);
}

static bool can_see_map(void)
{
    struct maps maps = {0};
    struct error ignored;
    bool can_see = subject_read_maps(&maps, "maps", &ignored) && maps.list.count > 0;
    maps_free(&maps);
    return can_see;
}

/* Gives the figures that any user may read of a process. On entry, `err` says why there are no
 * more. */
static bool give_status_only(json_t *result, struct error *err)
{
    struct usage usage;
    if (err->code != ERROR_PERMISSION || !usage_read(&usage, err)) {
        return false;
    }
    json_put_figure(result, "rss_bytes", usage.rss_bytes);
    json_put_figure(result, "swap_bytes", usage.swap_bytes);
    json_put_figure(result, "peak_rss_bytes", usage.peak_rss_bytes);
    json_put_figure(result, "virtual_bytes", usage.virtual_bytes);
    json_put_figure(result, "limit_bytes", read_limit().limit_bytes);
    json_put_figure(result, "threads", usage.threads);
    json_put_figure(result, "minor_faults", usage.minor_faults);
    json_put_figure(result, "major_faults", usage.major_faults);
    json_put_note(result, "RSS is not divided, since the memory map is hidden: %s", err->message);
    return true;
}

static bool predict_trim(struct question *question, json_t *result, struct error *err)
{
    (void)question;
    return results_dry_run(result, err);
}

static bool take_sample(struct question *question, json_t *result, struct error *err)
{
    struct usage usage;
    if (!usage_read(&usage, err)) {
        return false;
    }
    json_put_figure(result, "time_ms", clock_wall_ms());
    json_put_figure(result, "rss_bytes", usage.rss_bytes);
    if (!json_get_flag(question->params, "no_pss") && subject_get().folder != NULL) {
        json_put_figure(result, "pss_bytes", pss_read(subject_get().folder, usage.rss_bytes));
    }
    json_put_figure(result, "swap_bytes", usage.swap_bytes);
    json_put_figure(result, "threads", usage.threads);
    if (!json_get_flag(question->params, "no_limit")) {
        struct memory_limit limit = read_limit();
        json_put_figure(result, "limit_bytes", limit.limit_bytes);
        json_put_figure(result, "limit_used_bytes", limit.used_bytes);
    }
    json_put_note(result, "without an agent, a sample has only the kernel's figures");
    return true;
}

enum reliance {
    NEEDS_BLOCKS,
    NEEDS_THREADS,
    NEEDS_FREE_LISTS,
    PREFERS_FREE_LISTS, /* but the kernel's figures will do */
    NEEDS_KERNEL
};

static const struct answer {
    const char *command;
    bool (*give)(struct question *question, json_t *result, struct error *err);
    enum reliance reliance;
} answers[] = {
    {"heap_dump", dump_heap, NEEDS_BLOCKS},
    {"heap_histogram", count_types, NEEDS_BLOCKS},
    {"leaks", find_leaks, NEEDS_BLOCKS},
    {"malloc_info", describe_malloc, NEEDS_FREE_LISTS},
    {"maps", list_maps, PREFERS_FREE_LISTS},
    {"native_stats", give_native_stats, PREFERS_FREE_LISTS},
    {"sample", take_sample, NEEDS_KERNEL},
    {"threads", list_threads, NEEDS_THREADS},
    {"trim", predict_trim, NEEDS_FREE_LISTS},
    {"heaps", measure_heaps, NEEDS_BLOCKS},
};

static bool is_offered(const struct source_target *target, const struct answer *answer)
{
    return answer->reliance != NEEDS_KERNEL || target->live_pid != 0;
}

json_t *answers_list(const struct source_target *target)
{
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        if (is_offered(target, &answers[i])) {
            json_put_text(json_push_object(list), "name", answers[i].command);
        }
    }
    return list;
}

static const struct answer *find_answer(const struct source_target *target, const char *method,
                                        const json_t *given, json_t *params, struct error *err)
{
    const struct command_spec *command = command_find(method);
    const struct answer *answer = NULL;
    for (size_t i = 0; command != NULL && i < COUNT_OF(answers); i++) {
        bool is_it = strcmp(answers[i].command, command->name) == 0;
        answer = is_it && is_offered(target, &answers[i]) ? &answers[i] : answer;
    }
    if (answer == NULL) {
        error_set(err, ERROR_UNSUPPORTED, "%.100s needs an agent in a running process", method);
        return NULL;
    }
    if (!options_check(command->options, command->name, given, params, err)) {
        return NULL;
    }
    options_add_defaults(command->options, params);
    if (answer->give == predict_trim && !json_get_flag(params, "dry_run")) {
        error_set(err, ERROR_UNSUPPORTED, "trim needs an agent in a running process");
        error_hint(err, "trim --dry-run works without one");
        return NULL;
    }
    if (json_get_flag(params, "baseline") || json_get_flag(params, "diff")) {
        error_set(err, ERROR_UNSUPPORTED, "only an agent can keep a baseline");
        error_hint(err, "write two dumps, and compare them with analyze");
        return NULL;
    }
    return answer;
}

static bool read_source(struct source *source, pid_t live_pid, const struct answer *answer,
                        struct question *question, json_t *result, struct error *err)
{
    if (!engine_open(source, live_pid, &question->image, err) ||
        !answer->give(question, result, err)) {
        return false;
    }
    /* A core knows what it lacks, and has said so. */
    if (live_pid != 0 && cache_missed_pages() > 0) {
        image_note(&question->image, "some pages could not be read and count as empty");
    }
    results_put_notes(result, &question->image);
    if (live_pid != 0) {
        json_put_real(result, "pause_ms", source->pause_ms);
    }
    return !cache_has_failed() || error_no_memory(err);
}

static bool give(struct source_target *target, const struct answer *answer,
                 struct question *question, json_t *result, struct error *err)
{
    struct source *source = NULL;
    *err = (struct error){0};
    if (answer->reliance != NEEDS_KERNEL) {
        source = target->open(
            target, answer->reliance == NEEDS_THREADS ? SOURCE_NEEDS_THREADS : SOURCE_NEEDS_HEAP,
            json_get_flag(question->params, "force"), err);
    }
    if (source != NULL) {
        bool ok = read_source(source, target->live_pid, answer, question, result, err);
        ok = (source->check == NULL || source->check(source, err)) && ok;
        source->close(source);
        if (!ok && target->explain != NULL) {
            target->explain(target, err);
        }
        return ok;
    }
    if (target->live_pid == 0 ||
        (answer->reliance != PREFERS_FREE_LISTS && answer->reliance != NEEDS_KERNEL)) {
        return false;
    }
    engine_open_kernel_only(target->live_pid, err);
    if (answer->reliance != NEEDS_KERNEL && !can_see_map()) {
        return answer->give == give_native_stats && give_status_only(result, err);
    }
    return answer->give(question, result, err);
}

json_t *answers_give(struct source_target *target, const char *method, const json_t *params,
                     struct sink file, struct error *err)
{
    uint64_t start_ns = clock_now_ns();
    json_t *checked = json_object();
    json_t *result = json_object();
    const struct answer *answer = find_answer(target, method, params, checked, err);
    static struct question question; /* the engine keeps its image */
    question = (struct question){.params = checked, .file = file};
    bool ok = answer != NULL && give(target, answer, &question, result, err);
    if (answer != NULL && answer->reliance != NEEDS_KERNEL && target->conclude != NULL) {
        target->conclude(target, result);
    }
    if (ok && (answer->reliance == NEEDS_BLOCKS || answer->reliance == NEEDS_THREADS)) {
        json_put_real(result, "duration_ms", clock_ms_since(start_ns));
    }
    json_decref(checked);
    if (!ok || !memory_check_json(err)) {
        json_decref(result);
        return NULL;
    }
    return result;
}
