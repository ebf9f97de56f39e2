/* The tree is written as a profile: an owner's own bytes are a site, and its steps the stack. */
#include "cli/owners/files.h"

#include "cli/memory/guard.h"
#include "cli/owners/cut.h"
#include "cli/owners/tree.h"
#include "cli/owners/words.h"
#include "cli/profile/formats.h"

/* pprof sums the frames of one name, and many an owner has a member "next". So there a frame is
 * named by its whole path. */
static json_t *new_frame(const owner_tree *tree, size_t index, bool by_path)
{
    const json_t *owner = tree->items[index].json;
    bool is_top = tree->items[index].depth == 1;
    struct buffer text = {0};
    json_t *frame = json_object();
    if (words_is_mapping(owner)) {
        buffer_printf(&text, "%s, from %s", words_title(owner), json_get_text(owner, "name"));
    } else {
        buffer_printf(&text, "%s", json_get_text(owner, by_path || is_top ? "path" : "name"));
    }
    json_put_text(frame, "function", buffer_text(&text));
    json_put_text(frame, "module",
                  json_get_text(tree->items[owner_tree_root(tree, index)].json, "name"));
    json_put_text(frame, "path", json_get_text(owner, "path"));
    buffer_free(&text);
    words_append_about(owner, &text);
    json_put_text(frame, "about", buffer_text(&text));
    buffer_free(&text);
    return frame;
}

static void put_amounts(json_t *site, const struct owner *owner, bool is_diff)
{
    json_put_figure(site, "live_bytes", owner->own.bytes);
    json_put_figure(site, "live_blocks", owner->own.blocks);
    if (is_diff) {
        json_object_set_new(site, "live_bytes_delta",
                            json_integer((json_int_t)(owner->own.bytes - owner->own_base.bytes)));
        json_object_set_new(site, "live_blocks_delta",
                            json_integer((json_int_t)(owner->own.blocks - owner->own_base.blocks)));
    }
}

static bool put_sites(const owner_tree *tree, bool by_path, json_t *profile)
{
    json_t *sites = json_put_array(profile, "sites");
    json_t *frames = json_array();
    bool ok = sites != NULL;
    for (size_t i = 1; ok && i < tree->count; i++) {
        const struct owner *owner = &tree->items[i];
        ok = json_array_append_new(frames, new_frame(tree, i, by_path)) == 0;
        if (owner->own.blocks + owner->own.bytes + owner->own_base.bytes == 0) {
            continue;
        }
        json_t *site = json_push_object(sites);
        json_t *stack = json_put_array(site, "frames");
        json_put_flag(site, "complete", true);
        put_amounts(site, owner, profile_is_diff(profile));
        for (size_t at = i; ok && at > 0; at = tree->items[at].parent) {
            ok = json_array_append(stack, json_array_get(frames, at - 1)) == 0;
        }
    }
    json_decref(frames);
    return ok;
}

bool owners_write(json_t *result, const json_t *values, const char *subject, struct output *output,
                  struct error *err)
{
    owner_tree tree = {0};
    json_t *profile = json_object();
    bool ok =
        cut_owners_for_file(result, values, SIZE_MAX, err) && owner_tree_read(&tree, result, err);
    json_put_flag(profile, "of_owners", true);
    json_put_text(profile, "program", subject);
    json_object_set(profile, "notes", json_object_get(result, "notes"));
    if (ok && json_object_get(result, "base") != NULL) {
        json_object_set_new(profile, "live_bytes_delta", json_integer(owner_growth(tree.items)));
    }
    ok = ok &&
         (put_sites(&tree, output_has_ending(output->path, ".pb.gz"), profile) ||
          error_no_memory(err)) &&
         memory_check_json(err) && formats_write(output, profile, MEASURE_LIVE_BYTES, err);
    json_object_set(result, "notes", json_object_get(profile, "notes"));
    json_decref(profile);
    ARRAY_FREE(&tree);
    return ok;
}
