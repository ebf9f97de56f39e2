#include "cli/render/page.h"

#include <string.h>

#include "common/array.h"

static const unsigned char frame[] = {
#include "cli/render/page.html.inc"
};
static const unsigned char shared_style[] = {
#include "cli/render/page.css.inc"
};
static const unsigned char shared_script[] = {
#include "cli/render/page.js.inc"
};

/* In JSON a "<" can only be inside a string, where its escape means the same. Without one, nothing
 * can close the script element or open a comment in it. */
static int append_escaped(const char *json, size_t size, void *context)
{
    struct buffer *out = context;
    for (const char *angle = NULL; (angle = memchr(json, '<', size)) != NULL;) {
        buffer_append(out, json, (size_t)(angle - json));
        buffer_printf(out, "\\u003c");
        size -= (size_t)(angle + 1 - json);
        json = angle + 1;
    }
    buffer_append(out, json, size);
    return 0;
}

bool page_write(const struct page *page, const json_t *data, struct sink sink, struct error *err)
{
    struct buffer json = {0};
    struct buffer html = {0};
    bool ok = json_dump_callback(data, append_escaped, &json, JSON_COMPACT) == 0 && !json.failed;
    /* In the order of the frame's "{{...}}". */
    const void *parts[] = {shared_style,       page->style,   page->body,
                           buffer_text(&json), shared_script, page->script};
    const char *rest = (const char *)frame;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *mark = strstr(rest, "{{");
        buffer_append(&html, rest, (size_t)(mark - rest));
        buffer_append(&html, parts[i], strlen(parts[i]));
        rest = strstr(mark, "}}") + 2;
    }
    buffer_append(&html, rest, strlen(rest));
    ok = ok && !html.failed ? sink.write(sink.context, html.data, html.size, err)
                            : error_no_memory(err);
    buffer_free(&json);
    buffer_free(&html);
    return ok;
}
