/* The timeline's chart, as Chromium draws it. */
#include "tests/support/browser.h"
#include "tests/support/week.h"

static const char helpers[] =
    "const all = (selector) => [...document.querySelectorAll(selector)];"
    "const point = (type, hours, y) => chart.dispatchEvent(new PointerEvent(type, {bubbles: true,"
    "  clientX: chart.getBoundingClientRect().left + xOf(times[0] + hours * HOUR),"
    "  clientY: chart.getBoundingClientRect().top + y}));";

static json_t *visit(const char *visitor)
{
    const char *document = browser_visit(text("%s%s", helpers, visitor));
    ck_assert_ptr_null(strstr(document, "NaN"));
    return browser_seen(document);
}

START_TEST(a_week_is_drawn_with_its_gap_and_events_and_zooms)
{
    week_write(week_timeline(), "page.html");
    json_t *seen = visit(
        "seen.figures = all('dd').map((e) => e.textContent) + '';"
        "seen.runs = all('#heap_in_use_bytes .line').length;"
        "seen.gap = all('.gap').map((e) => Math.round(168 * e.getBBox().width / width)) + '';"
        "const upper = (selector) => chart.querySelector(selector).getBBox().y;"
        "const zero = upper('#rss_bytes .line') + all('#rss_bytes .line')[0].getBBox().height * "
        "284 "
        "/ 144;"
        "seen.peak = Math.round(600 * (zero - upper('#rss_bytes .band')) / (zero - "
        "upper('.limit')));"
        "seen.events = all('.event').length;"
        "point('pointermove', 84, LANE + 5); seen.event = byId('tooltip').innerText;"
        "point('pointerdown', 95, 200); point('pointermove', 105, 200); point('pointerup', 105, "
        "200);"
        "seen.range = byId('range').textContent;"
        "seen.rows = all('#events tbody tr').length;"
        "point('pointermove', 100, 200); seen.sample = byId('tooltip').innerText;"
        "dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}));"
        "seen.back = byId('range').textContent;"
        "all('#legend button')[0].click(); seen.hidden = all('#rss_bytes').length;"
        "seen.loaded = performance.getEntriesByType('resource').length;");
    ck_assert_str_eq(json_get_text(seen, "figures"),
                     "476.0 MiB,550.0 MiB,+2.0 MiB,436.0 MiB,436.0 MiB,+2.0 MiB");
    ck_assert_int_eq(figure(seen, "runs"), 2);
    ck_assert_str_eq(json_get_text(seen, "gap"), "12");
    assert_near(figure(seen, "peak"), 550, 3);
    ck_assert_int_eq(figure(seen, "events"), 16);
    assert_contains(json_get_text(seen, "event"), "&lt;/script&gt;");
    assert_contains(json_get_text(seen, "event"), "rss_before_bytes\n332.0 MiB");
    assert_contains(json_get_text(seen, "range"), "(10 h)");
    ck_assert_int_eq(figure(seen, "rows"), 1);
    assert_contains(json_get_text(seen, "sample"),
                    "2026-01-09 04:00:00\nRSS\n348.0 MiB, up to 550.0 MiB");
    assert_contains(json_get_text(seen, "back"), "(7 d)");
    ck_assert_int_eq(figure(seen, "hidden"), 0);
    ck_assert_int_eq(figure(seen, "loaded"), 0);
}
END_TEST

START_TEST(a_real_process_without_a_sampler_has_one_point_and_its_trim)
{
    struct host host = host_start(PRELOAD HOSTS "figures");
    host_ask(&host, "grow 1000 30000");
    host_ask(&host, "thin");
    json_t *trim = ask(host.pid, "trim");
    ck_assert_int_eq(hpcmd("%d timeline page.txt", host.pid).status, 2);
    ask(host.pid, "timeline trace.json");
    ck_assert_str_eq(shell("jq '.traceEvents[] | select(.name == \"trim\" and .ph == \"X\")"
                           " | .args.released_bytes' trace.json")
                         .out,
                     text("%jd\n", (intmax_t)figure(trim, "released_bytes")));
    ask(host.pid, "timeline page.html");
    json_t *seen = visit("seen.dots = all('#rss_bytes .dots').length;"
                         "seen.events = all('.event').length;"
                         "seen.notes = byId('notes').innerText;");
    ck_assert_int_eq(figure(seen, "dots"), 1);
    ck_assert_int_eq(figure(seen, "events"), 1);
    assert_contains(json_get_text(seen, "notes"), "timeline=");
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_week_is_drawn_with_its_gap_and_events_and_zooms,
                     a_real_process_without_a_sampler_has_one_point_and_its_trim);
}
