#include "cli/render/origin.h"

#include "cli/render/table.h"
#include "cli/symbols/stack.h"

enum {
    SHOWN_FRAMES = 4,
    SITE_INDENT = 2,
    FRAME_INDENT = 4,
    SMALL_DIVISOR = 10
};

bool origin_resolve(const json_t *result, const json_t *entries, pid_t pid, struct error *err)
{
    struct frames frames;
    bool ok = frames_open(&frames, pid, result, err);
    size_t i = 0;
    const json_t *entry = NULL;
    json_array_foreach (entries, i, entry) {
        const json_t *sites = json_object_get(entry, "sites");
        for (size_t site = 0; ok && site < json_array_size(sites); site++) {
            stack_resolve(&frames, json_array_get(sites, site));
        }
    }
    frames_close(&frames);
    return ok;
}

void origin_append_heading(const json_t *site, struct buffer *out)
{
    struct label bytes = label_bytes(site, "bytes");
    struct label blocks = label_count(site, "blocks");
    const char *plural = json_get_figure(site, "blocks") == 1 ? "" : "s";
    if (json_get_flag(site, "estimated")) {
        buffer_printf(out, "about %s in %s block%s (%s sampled), allocated by:", bytes.text,
                      blocks.text, plural, label_count(site, "samples").text);
    } else if (json_get_flag(site, "inferred")) {
        buffer_printf(
            out, "%s in %s block%s without a sample, probably from (inferred by type and size):",
            bytes.text, blocks.text, plural);
    } else {
        buffer_printf(out, "%s in %s sampled block%s, allocated by:", bytes.text, blocks.text,
                      plural);
    }
}

static void append_site(const json_t *site, int indent, struct buffer *out)
{
    buffer_printf(out, "%*s", indent, "");
    origin_append_heading(site, out);
    const json_t *frames[SHOWN_FRAMES];
    size_t count = stack_telling_frames(site, frames, SHOWN_FRAMES);
    for (size_t i = 0; i < count; i++) {
        buffer_printf(out, "\n%*s", indent + FRAME_INDENT, "");
        frames_append(frames[i], out);
    }
    buffer_printf(out, "\n");
}

void origin_render(const json_t *entry, struct buffer *out)
{
    size_t i = 0;
    const json_t *site = NULL;
    json_array_foreach (json_object_get(entry, "sites"), i, site) {
        append_site(site, SITE_INDENT, out);
    }
}

void origin_render_largest(const json_t *entry, int indent, struct buffer *out)
{
    const json_t *sites = json_object_get(entry, "sites");
    uint64_t min_bytes = json_get_figure(json_array_get(sites, 0), "bytes") / SMALL_DIVISOR;
    size_t i = 0;
    const json_t *site = NULL;
    json_array_foreach (sites, i, site) {
        if (json_get_figure(site, "bytes") >= min_bytes) {
            append_site(site, indent, out);
        }
    }
}
