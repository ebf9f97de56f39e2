/* One self-contained HTML page: it loads nothing, and shows any text as text.
 *
 * A page's parts are .html, .css and .js files under cli/, which mk/assets.mk turns into lists of
 * bytes. Write, with the include on a line of its own:
 *
 *     static const unsigned char script[] = { #include "cli/owners/heap.js.inc" };
 */
#pragma once

#include "common/sink.h"
#include "protocol/json.h"

struct page {
    const unsigned char *body;
    const unsigned char *style;  /* follows page.css */
    const unsigned char *script; /* follows page.js, which offers `data`, tables and formats */
};

/* The script sees `data` under that name, and must put its texts on the page only through
 * textContent. The data's `notes` are shown at the top. */
bool page_write(const struct page *page, const json_t *data, struct sink sink, struct error *err);
