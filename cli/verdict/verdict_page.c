#include "cli/verdict/verdict_page.h"

#include <string.h>

#include "cli/diagnose/suspects.h"
#include "cli/profile/profile.h"
#include "cli/render/page.h"
#include "common/os/system.h"

enum {
    /* An owner is listed from this share of the live bytes. */
    OWNER_DIVISOR = 100
};

static const unsigned char body[] = {
#include "cli/verdict/verdict.html.inc"
};
static const unsigned char style[] = {
#include "cli/verdict/verdict.css.inc"
};
static const unsigned char script[] = {
#include "cli/verdict/verdict.js.inc"
};

bool verdict_page_check_name(const char *name, struct error *err)
{
    if (strcmp(name, "-") == 0 || output_has_ending(name, ".html")) {
        return true;
    }
    error_set(err, ERROR_USAGE, "diagnose writes a page, so its FILE must end in .html");
    return error_hint(err, "--json prints the same verdict for a script");
}

static bool put_owners(const json_t *blocks, json_t *data, struct error *err)
{
    const json_t *tops = json_object_get(blocks, "owners");
    json_t *largest = json_put_array(data, "largest_owners");
    uint64_t bytes = 0;
    for (size_t i = 0; i < json_array_size(tops); i++) {
        bytes += json_get_figure(json_array_get(tops, i), "bytes");
    }
    return tops == NULL || suspects_find(blocks, bytes / OWNER_DIVISOR + 1, largest, err);
}

bool verdict_page_write(const struct task *task, const struct look *look, struct error *err)
{
    json_t *data = json_copy(look->stats);
    profile_put_program(data, &task->session->process);
    if (task->session->core == NULL) {
        json_put_figure(data, "pid", (uint64_t)session_pid(task->session));
        json_put_figure(data, "time_ms", clock_wall_ms());
    }
    bool ok = put_owners(look->blocks, data, err) &&
              page_write(&(struct page){body, style, script}, data, output_sink(task->output), err);
    json_decref(data);
    return ok;
}
