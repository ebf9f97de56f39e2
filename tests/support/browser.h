/* The CLI's pages, as Chromium draws them: in UTC, and with no network. */
#pragma once

#include "tests/support/harness.h"

/* The document of "page.html", in which no hostile name may have run as a script. */
char *browser_draw(void);
/* The same after `script`, which does what a reader would, and writes down in the object `seen`
 * what it then sees. */
char *browser_visit(const char *script);
/* That object. */
json_t *browser_seen(const char *document);
/* The object `seen` after `steps`, which use the page with real keys, taps and reloads, and on a
 * phone's screen if they like. browser.js has what they may call. */
json_t *browser_use(const char *steps);

#define assert_seen(seen, key, expected)                                                           \
    ck_assert_str_eq(json_string_value(json_object_get(seen, key)), expected)
