#include "cli/render/origin.h"

#include "cli/render/table.h"
#include "cli/symbols/stack.h"

enum {
    SHOWN_FRAMES = 4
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

static void append_heading(const json_t *site, struct buffer *out)
{
    struct label bytes = label_bytes(site, "bytes");
    struct label blocks = label_count(site, "blocks");
    const char *plural = json_get_figure(site, "blocks") == 1 ? "" : "s";
    if (json_get_flag(site, "estimated")) {
        buffer_printf(out, "  about %s in %s block%s (%s sampled), allocated by:\n", bytes.text,
                      blocks.text, plural, label_count(site, "samples").text);
    } else if (json_get_flag(site, "inferred")) {
        buffer_printf(
            out, "  %s in %s blocks without a sample, probably from (inferred by type and size):\n",
            bytes.text, blocks.text);
    } else {
        buffer_printf(out, "  %s in %s sampled block%s, allocated by:\n", bytes.text, blocks.text,
                      plural);
    }
}

void origin_render(const json_t *entry, struct buffer *out)
{
    size_t i = 0;
    const json_t *site = NULL;
    json_array_foreach (json_object_get(entry, "sites"), i, site) {
        append_heading(site, out);
        const json_t *frames = json_object_get(site, "frames");
        size_t first = stack_first_telling(frames);
        for (size_t at = first; at < min_u64(first + SHOWN_FRAMES, json_array_size(frames)); at++) {
            buffer_printf(out, "      ");
            frames_append(json_array_get(frames, at), out);
            buffer_printf(out, "\n");
        }
    }
}
