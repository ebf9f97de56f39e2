/* The flame graph, as Chromium draws it. */
#include "tests/support/browser.h"
#include "tests/support/known_sites.h"

#define HOSTILE "</script><script>document.write(6*7+'pwned')</script><!--"

static const char helpers[] =
    "const boxes = () => [...document.querySelectorAll('.frame')];"
    "const box = (name) => boxes().find((each) => each.textContent === name);"
    "const width = (element) => element?.getBoundingClientRect().width ?? 0;"
    "const permille = (name) => Math.round(1000 * width(box(name)) / width(byId('graph')));"
    "const type = (text) => {"
    "  byId('search').value = text;"
    "  byId('search').dispatchEvent(new Event('input'));"
    "};";

static json_t *visit(const char *visitor)
{
    return browser_seen(browser_visit(text("%s%s", helpers, visitor)));
}

START_TEST(the_graph_draws_zooms_searches_and_switches)
{
    ask(known_sites_renamed("<script>").pid, "profile_dump page.html");
    json_t *seen =
        visit("seen.tables = permille('keep_tables');"
              "seen.script = permille('<script>');"
              "box('<script>').dispatchEvent(new MouseEvent('mousemove', {bubbles: true}));"
              "seen.tooltip = byId('tooltip').innerText;"
              "box('outer').click();"
              "seen.zoomed = permille('inner');"
              "seen.sibling = permille('keep_tables');"
              "seen.caller = permille('main');"
              "document.dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}));"
              "seen.back = permille('inner');"
              "type('<SCRIPT');"
              "seen.matched = byId('matched').textContent;"
              "seen.marked = [...document.querySelectorAll('.match')].map((e) => e.innerText) + '';"
              "type('_start');"
              "seen.nested = byId('matched').textContent;"
              "byId('allocated').click();"
              "seen.churn = permille('churn');"
              "byId('up').click();"
              "seen.inverted = box('outer').offsetTop - box('inner').offsetTop;"
              "byId('mmap').click();"
              "seen.mapped = permille('map_region');"
              "seen.scripts = document.scripts.length;"
              "seen.loaded = performance.getEntriesByType('resource').length;");
    assert_near(figure(seen, "tables"), 1000LL * 1000000 / KNOWN_LIVE_BYTES, 2);
    assert_near(figure(seen, "script"), 1000LL * 400000 / KNOWN_LIVE_BYTES, 2);
    assert_contains(json_get_text(seen, "tooltip"),
                    "&lt;script&gt;\n390.6 KiB in 1 block, 20.8% of all");
    assert_contains(json_get_text(seen, "tooltip"), "known_sites.cc:");
    ck_assert_int_eq(figure(seen, "zoomed"), 1000);
    ck_assert_int_eq(figure(seen, "sibling"), 0);
    ck_assert_int_eq(figure(seen, "caller"), 1000);
    assert_near(figure(seen, "back"), 1000LL * 300000 / KNOWN_LIVE_BYTES, 2);
    ck_assert_str_eq(json_get_text(seen, "matched"), "Matched 390.6 KiB, 20.8%");
    ck_assert_str_eq(json_get_text(seen, "marked"), "&lt;script&gt;");
    ck_assert_str_eq(json_get_text(seen, "nested"), "Matched 1.8 MiB, 100.0%");
    assert_near(figure(seen, "churn"),
                1000LL * KNOWN_CHURN_BYTES / (KNOWN_CHURN_BYTES + KNOWN_LIVE_BYTES), 2);
    ck_assert_int_gt(figure(seen, "inverted"), 0);
    ck_assert_int_eq(figure(seen, "mapped"), 1000);
    ck_assert_int_eq(figure(seen, "scripts"), 3);
    ck_assert_int_eq(figure(seen, "loaded"), 0);
}
END_TEST

static const char by_keyboard[] =
    "const name = () => look(`shown('tooltip').split('\\\\n')[0]`);"
    "const zoomed = () => look(`all('.frame:not(.caller)')[0].textContent`);"
    "await open();"
    "await tabTo('graph');"
    "for (let i = 0; i < 20 && await name() !== 'main'; i++) await press('ArrowDown');"
    "await press('ArrowDown'); seen.widest = await name();"
    "await press('ArrowRight'); seen.second = await name();"
    "await press('ArrowRight', 'Enter', 'ArrowDown');"
    "seen.inner = await look(`shown('tooltip')`);"
    "await press('/', ...'keep_tables'); seen.outside = await look(`shown('matched')`);"
    "await press('Escape'); seen.escaped = await zoomed();"
    "await press(...'inner'); seen.inside = await look(`shown('matched')`);"
    "await press('Enter'); seen.found = await name();"
    "await tabTo('allocated'); await press('Enter'); seen.switched = await zoomed();"
    "await reload();"
    "seen.reloaded = await zoomed();"
    "seen.controls ="
    " await look(`[search.value, ...all('[aria-pressed=true]').map((e) => e.id)] + ''`);"
    "await tabTo('up'); await press('Enter'); seen.turned = await zoomed();"
    "await back(); await back(); seen.back = await look(`byId('live').ariaPressed`);"
    "await press('Escape', 'Escape'); seen.out = await zoomed();"
    "await open({place: '#zoom=%ff..x&measure=constructor&kind='});"
    "seen.typed = await zoomed();"
    "await open({phone: true});"
    "await tap(`starting('.frame', 'keep_tables')`);"
    "seen.tapped = await look(`shown('tooltip')`); seen.unzoomed = await zoomed();"
    "seen.cut = await cutOff('dd, button, #tooltip, #search');"
    "await tap(`starting('.frame', 'keep_tables')`); seen.again = await zoomed();";

START_TEST(keys_and_taps_reach_a_frame_and_the_address_keeps_the_place)
{
    ask(known_sites_renamed("renamed").pid, "profile_dump page.html");
    json_t *seen = browser_use(by_keyboard);
    assert_seen(seen, "widest", "keep_tables");
    assert_seen(seen, "second", "renamed");
    assert_contains(json_get_text(seen, "inner"), "inner\n293.0 KiB in ");
    assert_seen(seen, "outside", "Matched 0 B, 0.0% of this zoom; 976.6 KiB in the whole graph");
    assert_contains(json_get_text(seen, "inside"), "Matched 293.0 KiB, 100.0% of this zoom");
    assert_seen(seen, "found", "inner");
    assert_seen(seen, "escaped", "outer");
    assert_seen(seen, "switched", "outer");
    assert_seen(seen, "reloaded", "outer");
    assert_seen(seen, "controls", "inner,allocated,malloc,down");
    assert_seen(seen, "turned", "outer");
    assert_seen(seen, "back", "true");
    assert_seen(seen, "out", "all");
    assert_seen(seen, "typed", "all");
    assert_contains(json_get_text(seen, "tapped"), "keep_tables\n976.6 KiB in 100 blocks");
    assert_seen(seen, "unzoomed", "all");
    assert_seen(seen, "cut", "");
    assert_seen(seen, "again", "keep_tables");
}
END_TEST

START_TEST(growth_and_shrinkage_are_drawn_apart_and_no_name_ends_the_script)
{
    struct host host = known_sites_renamed(HOSTILE);
    ask(host.pid, "profile_dump --baseline");
    host_ask(&host, "change");
    ask(host.pid, "profile_dump --diff page.html");
    json_t *seen = visit("seen.grown = permille('inner');"
                         "const point = (name) => {"
                         "  box(name).dispatchEvent(new MouseEvent('mousemove', {bubbles: true}));"
                         "  return byId('tooltip').innerText;"
                         "};"
                         "seen.gain = point('inner');"
                         "byId('shrunk').click();"
                         "seen.loss = point('keep_tables');"
                         "seen.shrunk = permille('keep_tables');"
                         "seen.net = document.querySelector('dd').textContent;"
                         "seen.name = data.frames.find(({name}) => name.includes('pwned')).name;");
    ck_assert_int_eq(figure(seen, "grown"), 1000);
    ck_assert_int_eq(figure(seen, "shrunk"), 1000);
    assert_contains(json_get_text(seen, "gain"), "\n+293.0 KiB in +1 block,");
    assert_contains(json_get_text(seen, "loss"), "\n-488.3 KiB in -50 blocks,");
    ck_assert_str_eq(json_get_text(seen, "net"), "-195.3 KiB");
    assert_contains(json_get_text(seen, "name"), "&lt;/script&gt;&lt;!--");
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_graph_draws_zooms_searches_and_switches,
                     keys_and_taps_reach_a_frame_and_the_address_keeps_the_place,
                     growth_and_shrinkage_are_drawn_apart_and_no_name_ends_the_script);
}
