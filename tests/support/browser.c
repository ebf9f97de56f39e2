#include "tests/support/browser.h"

char *browser_draw(void)
{
    struct outcome outcome =
        shell("TZ=UTC HOME=$PWD unshare -n chromium --headless --no-sandbox --disable-gpu "
              "--disable-dev-shm-usage --user-data-dir=$PWD/profile --window-size=1300,900 "
              "--dump-dom file://$PWD/page.html");
    ck_assert_msg(outcome.status == 0, "this test needs root and Chromium: %.2000s", outcome.err);
    ck_assert_ptr_null(strstr(outcome.out, "42pwned"));
    return outcome.out;
}

char *browser_visit(const char *script)
{
    FILE *page = fopen("page.html", "a");
    ck_assert_ptr_nonnull(page);
    fprintf(page,
            "<script>const seen = {};%s add(document.body, 'output', JSON.stringify(seen));"
            "</script>",
            script);
    ck_assert_int_eq(fclose(page), 0);
    return browser_draw();
}

json_t *browser_seen(const char *document)
{
    assert_contains(document, "<output>");
    const char *start = strstr(document, "<output>") + strlen("<output>");
    return parse(text("%.*s", (int)(strstr(start, "</output>") - start), start));
}

json_t *browser_use(const char *steps)
{
    FILE *file = fopen("steps.js", "w");
    ck_assert_ptr_nonnull(file);
    fputs(steps, file);
    ck_assert_int_eq(fclose(file), 0);
    struct outcome outcome =
        shell("HOME=$PWD unshare -n node " SOURCE_DIR "/tests/support/browser.js steps.js");
    size_t length = strlen(outcome.err);
    ck_assert_msg(outcome.status == 0, "this test needs root, node and Chromium: %s",
                  outcome.err + (length > 2000 ? length - 2000 : 0));
    return parse(outcome.out);
}
