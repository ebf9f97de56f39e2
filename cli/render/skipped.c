#include "cli/render/skipped.h"

#include "cli/render/console.h"

static void append_sentence(const struct skipped *skipped, struct buffer *out)
{
    bool is_one = skipped->count == 1;
    buffer_printf(out, "skipped %zu matching %s in which no agent answers (", skipped->count,
                  is_one ? "process" : "processes");
    for (size_t i = 0; i < min_u64(skipped->count, COUNT_OF(skipped->first_pids)); i++) {
        buffer_printf(out, "%s%d", i > 0 ? ", " : "", skipped->first_pids[i]);
    }
    buffer_printf(out, "%s); --attach includes %s",
                  skipped->count > COUNT_OF(skipped->first_pids) ? ", ..." : "",
                  is_one ? "it" : "them");
}

void skipped_tell(const session_list *sessions)
{
    if (sessions->count > 0 && sessions->items[0].skipped.count > 0) {
        struct buffer sentence = {0};
        append_sentence(&sessions->items[0].skipped, &sentence);
        console_notice("%s", buffer_text(&sentence));
        buffer_free(&sentence);
    }
}

void skipped_put(const struct session *session, json_t *result)
{
    if (session->skipped.count > 0) {
        struct buffer sentence = {0};
        append_sentence(&session->skipped, &sentence);
        json_put_figure(result, "skipped_processes", session->skipped.count);
        json_put_note(result, "%s", buffer_text(&sentence));
        buffer_free(&sentence);
    }
}
