/* The page of analyze --html, as Chromium draws it. */
#include <stdlib.h>

#include "tests/support/made_heap.h"

#define DUMP SOURCE_DIR "/tests/data/format1.hprof.gz"
#define HOSTILE "&lt;/script&gt;&lt;script&gt;document.write(6*7+'pwned')&lt;/script&gt;&lt;!--"

/* It does what a reader would, and writes down what it then sees. */
static const char visitor[] =
    "<script>"
    "const tiles = () => [...document.querySelectorAll('#treemap > .tile')];"
    "const area = (element) => element.offsetWidth * element.offsetHeight;"
    "const firstType = () => document.querySelector('#types td').textContent;"
    "const cache = tiles().find((tile) => tile.textContent.startsWith('session_cache'));"
    "const seen = {permille: Math.round(1000 * area(cache) / area(byId('treemap')))};"
    "cache.click();"
    "seen.trail = byId('trail').innerText;"
    "seen.zoomed = tiles()[0].querySelector('b').textContent;"
    "dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}));"
    "seen.back = byId('trail').innerText;"
    "seen.largest = firstType();"
    "document.querySelector('#types th:last-child button').click();"
    "seen.commonest = firstType();"
    "seen.scripts = document.scripts.length;"
    "seen.loaded = performance.getEntriesByType('resource').length;"
    "add(document.body, 'output', JSON.stringify(seen));"
    "</script>";

static char *drawn(const char *path)
{
    struct outcome outcome =
        shell("HOME=$PWD unshare -n chromium --headless --no-sandbox --disable-gpu "
              "--disable-dev-shm-usage --user-data-dir=$PWD/profile --window-size=1300,900 "
              "--dump-dom file://$PWD/%s",
              path);
    ck_assert_msg(outcome.status == 0, "this test needs root and Chromium: %.2000s", outcome.err);
    return outcome.out;
}

START_TEST(the_page_draws_zooms_sorts_and_shows_any_name_as_text)
{
    json_t *result = analyzed(DUMP " --html page.html");
    FILE *page = fopen("page.html", "a");
    ck_assert(page != NULL && fputs(visitor, page) >= 0 && fclose(page) == 0);
    char *dom = drawn("page.html");
    assert_contains(dom, "<b>" HOSTILE "</b>");
    assert_contains(dom, ">" HOSTILE "</td>");
    assert_contains(dom, ">Widget&lt;script&gt;</td>");
    ck_assert_ptr_null(strstr(dom, "42pwned"));

    assert_contains(dom, "<output>");
    *strstr(dom, "</output>") = '\0';
    json_t *seen = parse(strstr(dom, "<output>") + strlen("<output>"));
    assert_near(figure(seen, "permille"),
                1000 * figure(entry_named(result, "holders", "session_cache"), "retained_bytes") /
                    figure(result, "bytes"),
                3);
    assert_contains(json_get_text(seen, "trail"), "session_cache");
    ck_assert_str_eq(json_get_text(seen, "zoomed"), "malloc(56)");
    ck_assert_str_eq(json_get_text(seen, "back"), "Heap");
    ck_assert_str_eq(json_get_text(seen, "largest"), "malloc(100008)");
    ck_assert_str_eq(json_get_text(seen, "commonest"), "malloc(200)");
    ck_assert_int_eq(figure(seen, "scripts"), 3);
    ck_assert_int_eq(figure(seen, "loaded"), 0);
}
END_TEST

START_TEST(a_page_replaces_a_file_only_when_told_to_and_shows_growth)
{
    struct made_heap empty = made_heap_new();
    made_write(&empty, "empty.hprof");
    shell("echo mine >page.html");
    ck_assert_int_ne(hpcmd("analyze " DUMP " --html page.html").status, 0);
    ck_assert_str_eq(shell("cat page.html").out, "mine\n");
    analyzed(DUMP " empty.hprof --html page.html --overwrite");
    assert_contains(drawn("page.html"), ">+43.8 KiB</td>");
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_page_draws_zooms_sorts_and_shows_any_name_as_text,
                     a_page_replaces_a_file_only_when_told_to_and_shows_growth);
}
