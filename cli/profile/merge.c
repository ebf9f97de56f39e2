#include "cli/profile/merge.h"

#include <inttypes.h>
#include <string.h>

#include "cli/profile/profile.h"
#include "cli/symbols/stack.h"
#include "common/id_map.h"
#include "common/text.h"

struct places {
    bool by_function;       /* for frames without a line; else by address */
    json_t *by_text;        /* to a number, from 1 */
    struct id_map by_frame; /* the same, by the frame's object */
};

/* 0 when out of memory. */
static uint64_t place_of(struct places *places, const json_t *frame)
{
    uint64_t *place = id_map_slot(&places->by_frame, (uintptr_t)frame);
    if (place == NULL || *place != 0) {
        return place != NULL ? *place : 0;
    }
    uint64_t line = json_get_figure(frame, "line");
    bool has_place = line != FIGURE_UNKNOWN ||
                     (places->by_function && json_object_get(frame, "function") != NULL);
    struct buffer text = {0};
    buffer_printf(&text, "%s\n%s\n%s\n%" PRIu64,
                  json_get_text(frame, has_place ? "module" : "address"),
                  json_get_text(frame, "function"), json_get_text(frame, "file"), line);
    if (!text.failed && json_object_get(places->by_text, text.data) == NULL) {
        json_put_figure(places->by_text, text.data, json_object_size(places->by_text) + 1);
    }
    *place = (uint64_t)json_integer_value(json_object_get(places->by_text, buffer_text(&text)));
    buffer_free(&text);
    return *place;
}

static bool append_key(struct places *places, const json_t *site, struct buffer *key)
{
    buffer_printf(key, "%d%d", profile_is_mmap(site), json_get_flag(site, "complete"));
    const json_t *frames = json_object_get(site, "frames");
    for (size_t i = 0; i < json_array_size(frames); i++) {
        uint64_t place = place_of(places, json_array_get(frames, i));
        buffer_printf(key, " %" PRIx64, place);
        key->failed = key->failed || place == 0;
    }
    return !key->failed;
}

static double number(const json_t *site, const char *key)
{
    return json_number_value(json_object_get(site, key));
}

static void add_ages(json_t *sum, const json_t *site)
{
    double bytes = number(sum, "live_bytes") + number(site, "live_bytes");
    if (json_object_get(site, "mean_age_ms") == NULL || bytes <= 0) {
        return;
    }
    double mean_ms = (number(sum, "mean_age_ms") * number(sum, "live_bytes") +
                      number(site, "mean_age_ms") * number(site, "live_bytes")) /
                     bytes;
    json_put_figure(sum, "mean_age_ms",
                    mean_ms > 0 && mean_ms < 0x1p63 ? (uint64_t)(mean_ms + 0.5) : 0);
    if (number(site, "oldest_ms") >= number(sum, "oldest_ms")) {
        json_object_set(sum, "oldest_ms", json_object_get(site, "oldest_ms"));
    }
}

static void add_site(json_t *sum, json_t *site)
{
    add_ages(sum, site);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (site, key, value) {
        if (text_starts_with(key, "live_") || text_starts_with(key, "allocated_")) {
            json_t *total = json_object_get(sum, key);
            uint64_t both =
                (uint64_t)json_integer_value(total) + (uint64_t)json_integer_value(value);
            json_integer_set(total, (json_int_t)both);
        }
    }
}

static bool has_runtime_frames(const json_t *sites)
{
    bool found = false;
    for (size_t i = 0; !found && i < json_array_size(sites); i++) {
        const json_t *frames = json_object_get(json_array_get(sites, i), "frames");
        for (size_t depth = 0; !found && depth < json_array_size(frames); depth++) {
            found = frames_is_of_runtime(json_array_get(frames, depth));
        }
    }
    return found;
}

/* Which of a line's objects was the one to need a new arena is chance, and would split its site. */
static void shorten_arena(const json_t *site)
{
    json_t *frames = json_object_get(site, "frames");
    size_t inside = 0;
    while (stack_is_of_virtual_machine(json_array_get(frames, inside))) {
        inside++;
    }
    if (profile_is_mmap(site) &&
        strcmp(json_get_text(json_array_get(frames, inside), "language"), "python") == 0) {
        size_t kept = 1;
        while (json_get_flag(json_array_get(frames, kept - 1), "inlined")) {
            kept++;
        }
        while (inside > kept) {
            json_array_remove(frames, --inside);
        }
    }
}

bool merge_sites(json_t *result, struct error *err)
{
    const json_t *sites = json_object_get(result, "sites");
    struct places places = {has_runtime_frames(sites), .by_text = json_object()};
    json_t *by_key = json_object();
    json_t *merged = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(sites); i++) {
        json_t *site = json_array_get(sites, i);
        struct buffer key = {0};
        shorten_arena(site);
        ok = append_key(&places, site, &key);
        if (ok && json_object_get(by_key, key.data) != NULL) {
            add_site(json_object_get(by_key, key.data), site);
        } else if (ok) {
            ok = json_object_set(by_key, key.data, site) == 0 &&
                 json_array_append(merged, site) == 0;
        }
        buffer_free(&key);
    }
    ok = json_object_set_new(result, "sites", merged) == 0 && ok;
    json_decref(by_key);
    json_decref(places.by_text);
    id_map_free(&places.by_frame);
    return ok || error_no_memory(err);
}
