#include "cli/profile/profile.h"

#include <string.h>

#include "cli/profile/formats.h"
#include "cli/profile/java.h"
#include "cli/profile/layout.h"
#include "cli/profile/merge.h"
#include "cli/render/census.h"
#include "cli/symbols/stack.h"
#include "common/text.h"

enum {
    MAX_DEPTH = 1024
};

static const struct {
    const char *now;
    const char *change;
} keys[MEASURE_COUNT] = {
    [MEASURE_ALLOCATED_BLOCKS] = {"allocated_blocks", "allocated_blocks_delta"},
    [MEASURE_ALLOCATED_BYTES] = {"allocated_bytes", "allocated_bytes_delta"},
    [MEASURE_LIVE_BLOCKS] = {"live_blocks", "live_blocks_delta"},
    [MEASURE_LIVE_BYTES] = {"live_bytes", "live_bytes_delta"},
};

bool profile_is_diff(const json_t *result)
{
    return json_object_get(result, keys[MEASURE_LIVE_BYTES].change) != NULL;
}

static enum measure ranking_of(const json_t *values)
{
    return strcmp(json_get_text(values, "by"), "allocated") == 0 ? MEASURE_ALLOCATED_BYTES
                                                                 : MEASURE_LIVE_BYTES;
}

static const char *key_of(const json_t *object, enum measure measure)
{
    return profile_is_diff(object) ? keys[measure].change : keys[measure].now;
}

int64_t profile_amount(const json_t *site, enum measure measure)
{
    return json_integer_value(json_object_get(site, key_of(site, measure)));
}

bool profile_is_mmap(const json_t *site)
{
    return strcmp(json_get_text(site, "kind"), "mmap") == 0;
}

static bool is_well_formed(const json_t *site, bool is_diff)
{
    const json_t *frames = json_object_get(site, "frames");
    bool ok = json_is_array(frames) && json_array_size(frames) <= MAX_DEPTH &&
              profile_is_diff(site) == is_diff;
    for (size_t i = 0; ok && i < MEASURE_COUNT; i++) {
        ok = json_get_figure(site, keys[i].now) != FIGURE_UNKNOWN &&
             (!is_diff || json_is_integer(json_object_get(site, keys[i].change)));
    }
    for (size_t i = 0; ok && i < json_array_size(frames); i++) {
        ok = json_is_string(json_object_get(json_array_get(frames, i), "address"));
    }
    return ok;
}

static bool check_sites(const json_t *result, struct error *err)
{
    const json_t *sites = json_object_get(result, "sites");
    bool ok = json_is_array(sites);
    for (size_t i = 0; ok && i < json_array_size(sites); i++) {
        ok = is_well_formed(json_array_get(sites, i), profile_is_diff(result));
    }
    return ok || error_set(err, ERROR_PROTOCOL, "the agent sent a malformed profile");
}

static bool resolve_sites(json_t *result, const struct process *process, struct error *err)
{
    layout_complete_modules(result, process);
    const json_t *sites = json_object_get(result, "sites");
    struct frames frames;
    bool ok = frames_open(&frames, process->pid, result, err);
    for (size_t i = 0; ok && i < json_array_size(sites); i++) {
        stack_resolve(&frames, json_array_get(sites, i));
    }
    frames_put_notes(&frames, result);
    frames_close(&frames);
    json_object_del(result, "runtime_frames");
    return ok;
}

void profile_put_program(json_t *result, const struct process *process)
{
    struct buffer command = {0};
    if (process->pid != 0 && process_is_alive(process)) {
        process_append_command(process, &command);
        /* Only its name: a profile is passed around, and arguments may hold secrets. */
        char *name = text_copy_bytes(buffer_text(&command), strcspn(buffer_text(&command), " "));
        json_put_text(result, "program", name != NULL ? text_base_name(name) : "");
        memory_free(name);
    }
    buffer_free(&command);
}

json_t *profile_finish(json_t *reply, const struct process *process, const json_t *values,
                       struct output *output, struct error *err)
{
    enum measure ranking = ranking_of(values);
    bool ok = reply != NULL && check_sites(reply, err) && resolve_sites(reply, process, err) &&
              merge_sites(reply, err) &&
              (json_sort_down(json_object_get(reply, "sites"), key_of(reply, ranking)) ||
               error_no_memory(err));
    if (ok) {
        java_put_note(reply);
        profile_put_program(reply, process);
        json_put_figure(reply, "site_count", json_array_size(json_object_get(reply, "sites")));
    }
    if (!ok || (output != NULL && !formats_write(output, reply, ranking, err))) {
        json_decref(reply);
        return NULL;
    }
    census_keep_top(reply, "sites", values);
    return reply;
}
