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
                    "2026-01-09 04:00:00 UTC\nRSS\n348.0 MiB, up to 550.0 MiB");
    assert_contains(json_get_text(seen, "back"), "(7 d)");
    ck_assert_int_eq(figure(seen, "hidden"), 0);
    ck_assert_int_eq(figure(seen, "loaded"), 0);
}
END_TEST

/* Eight seconds, from 2026-01-05 00:00 UTC. The trim lies between two samples, and the second has
 * no figures of the heap. The first two events begin in the same second. */
static json_t *short_timeline(void)
{
    const json_int_t start = WEEK_START_MS;
    const json_int_t mib = MIB;
    return json_pack(
        "{s:i, s:{s:[III], s:[III], s:[III], s:[InI]}, s:["
        "{s:s, s:s, s:I, s:i, s:{}}, {s:s, s:s, s:I, s:i, s:{s:I, s:I, s:I, s:I, s:I}}]}",
        "interval_ms", 4000, "samples", "time_ms", start, start + 4000, start + 8000, "rss_bytes",
        100 * mib, 60 * mib, 200 * mib, "rss_peak_bytes", 100 * mib, 111 * mib, 200 * mib,
        "heap_free_bytes", 40 * mib, 40 * mib, "events", "name", "gc", "source", "application",
        "time_ms", start + 2100, "duration_ms", 1, "args", "name", "trim", "source", "command",
        "time_ms", start + 2600, "duration_ms", 20, "args", "rss_before_bytes", 110 * mib,
        "rss_after_bytes", 60 * mib, "heap_free_before_bytes", 52 * mib, "heap_free_after_bytes",
        2 * mib, "released_bytes", 50 * mib);
}

static const char by_keyboard[] =
    "const tooltip = () => look(`shown('tooltip')`);"
    "const range = () => look(`shown('range')`);"
    "const column = (n) => look(`all('td:nth-child(${n})').map((e) => e.textContent) + ''`);"
    "await open({zone: 'Asia/Kolkata'});"
    "seen.figures = await look(`shown('figures')`);"
    "seen.free = await look(`[...all('#heap_free_bytes .line')[0].points].map(({y}) =>"
    " Math.round(40 * (plotTop + PLOT - y) /"
    " (plotTop + PLOT - all('#heap_free_bytes .line')[0].points[0].y))) + ''`);"
    "seen.released = await column(5);"
    "await look(`starting('th button', 'Time').focus()`); await press('Enter');"
    "seen.times = await column(1);"
    "await tabTo('plot');"
    "await press('ArrowRight', 'ArrowRight'); seen.reading = await tooltip();"
    "await press('ArrowDown'); seen.event = await tooltip();"
    "await press('Enter'); seen.zoomed = await range();"
    "await press('Enter', 'Escape'); seen.escaped = await range();"
    "await look(`starting('#legend button', 'RSS').focus()`); await press('Enter');"
    "await reload();"
    "[seen.reloaded, seen.event_again] = [await range(), await tooltip()];"
    "seen.order = await column(2);"
    "seen.lines = await look(`all('#rss_bytes').length`);"
    "await open({place: '#from=9&to=x&event=1&events.sort=-'}); seen.typed = await range();"
    "await open({phone: true});"
    "await tap(`all('.event')[1]`); seen.tapped = await tooltip();"
    "seen.cut = await cutOff('dd, td, button, #tooltip');";

START_TEST(a_short_span_shows_its_trim_to_keys_and_taps_and_gives_no_rate)
{
    week_write(short_timeline(), "page.html");
    json_t *seen = browser_use(by_keyboard);
    assert_contains(json_get_text(seen, "figures"), "RSS, change in 8 s\n+100.0 MiB");
    ck_assert_ptr_null(strstr(json_get_text(seen, "figures"), "hour"));
    assert_seen(seen, "free", "40,52,2,40");
    assert_seen(seen, "released", "50.0 MiB,");
    assert_seen(seen, "times",
                "2026-01-05 05:30:02.100 UTC+05:30,2026-01-05 05:30:02.600 UTC+05:30");
    assert_contains(json_get_text(seen, "reading"), "before trim\nRSS\n110.0 MiB, up to 111.0 MiB");
    assert_contains(json_get_text(seen, "event"), "Heap free\n52.0 MiB to 2.0 MiB (-50.0 MiB)");
    assert_contains(json_get_text(seen, "zoomed"), "(2 s)");
    assert_seen(seen, "escaped", json_get_text(seen, "zoomed"));
    assert_seen(seen, "reloaded", json_get_text(seen, "zoomed"));
    assert_seen(seen, "event_again", json_get_text(seen, "event"));
    assert_seen(seen, "order", "gc,trim");
    ck_assert_int_eq(figure(seen, "lines"), 0);
    assert_seen(seen, "typed", "2026-01-05 00:00:00 UTC to 2026-01-05 00:00:08 UTC (8 s)");
    assert_contains(json_get_text(seen, "tapped"), "released_bytes\n50.0 MiB");
    assert_seen(seen, "cut", "");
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
    /* The trim's two readings, and apart from them the sample. */
    ck_assert_int_eq(figure(seen, "dots"), 2);
    ck_assert_int_eq(figure(seen, "events"), 1);
    assert_contains(json_get_text(seen, "notes"), "timeline=");
}
END_TEST

int main(void)
{
    return RUN_TESTS(a_week_is_drawn_with_its_gap_and_events_and_zooms,
                     a_short_span_shows_its_trim_to_keys_and_taps_and_gives_no_rate,
                     a_real_process_without_a_sampler_has_one_point_and_its_trim);
}
