/* One contract for every allocator, against its own figures as the host reads them, and the
 * kernel's.
 */
#include <stdlib.h>

#include "common/array.h"
#include "tests/support/allocators.h"
#include "tests/support/services.h"

static const char *about(const json_t *result, const char *key)
{
    return json_get_text(json_object_get(result, "allocator"), key);
}

static int64_t rss(pid_t pid)
{
    return kernel_figure(pid, "smaps_rollup", "Rss");
}

START_TEST(figures_are_the_allocators_own)
{
    for (const struct subject *subject = subjects; subject < END; subject++) {
        struct host host = subject_start(subject);
        json_t *before = ask(host.pid, "malloc_info");
        host_ask(&host, "fill");
        host_ask(&host, "drop");
        json_t *info = ask(host.pid, "malloc_info");
        json_t *truth = parse(host_ask(&host, "figures"));
        ck_assert_str_eq(about(info, "name"), subject->name);
        const char *packaged = shell("dpkg-query -Wf '${Version}' %s:amd64", subject->package).out;
        ck_assert_uint_ge(strcspn(about(info, "version"), "-"), 3);
        assert_contains(packaged, text("%.*s", (int)strcspn(about(info, "version"), "-"),
                                       about(info, "version")));
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach (truth, key, value) {
            json_t *group = json_object_get(info, key) ? info : json_object_get(info, "own");
            assert_near(figure(group, key), json_integer_value(value), 64 * KIB);
        }
        if (subject->counts_blocks) {
            assert_near(figure(info, "in_use_bytes") - figure(before, "in_use_bytes"), 8 * MIB,
                        MIB / 2);
            ck_assert_int_eq(figure(info, "system_bytes"),
                             figure(info, "in_use_bytes") + figure(info, "free_bytes"));
        } else {
            ck_assert_ptr_null(json_object_get(info, "in_use_bytes"));
            ck_assert_ptr_null(json_object_get(info, "free_bytes"));
            assert_contains(notes_of(info), "tells no thread");
        }
        assert_contains(hpcmd("%d malloc_info", host.pid).out, subject->name);
        assert_contains(hpcmd("%d malloc_info --raw", host.pid).out, subject->report);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(jemallocs_arenas_and_size_classes_add_up)
{
    struct host host = subject_start(JEMALLOC);
    host_ask(&host, "thin");
    json_t *info = ask(host.pid, "malloc_info");
    ck_assert_int_eq(sum_of(info, "arenas", "in_use_bytes"), figure(info, "in_use_bytes"));
    ck_assert_int_eq(sum_of(info, "arenas", "free_bytes"), figure(info, "free_bytes"));
    ck_assert_int_eq(sum_of(info, "size_classes", "in_use_bytes"), figure(info, "in_use_bytes"));
    assert_near(sum_of(info, "size_classes", "free_bytes"), 48 * MIB, MIB);
    assert_near(sum_of(info, "size_classes", "blocks"), 16 * MIB / 512, 2000);
}

/* What an ended thread left is all that mimalloc lets us reach, and jemalloc purges it unasked. */
static void free_pages(struct host *host, const struct subject *subject)
{
    host_ask(host, subject->counts_blocks ? "fill" : "visit");
    host_ask(host, subject->counts_blocks ? "drop" : "figures");
}

START_TEST(trim_lowers_rss_by_what_it_says_and_predicts)
{
    for (const struct subject *subject = subjects; subject < END; subject++) {
        struct host host = subject_start(subject);
        free_pages(&host, subject);
        ask(host.pid, "malloc_info");
        bool in_part = subject_trims_in_part(subject);
        json_t *plan = !in_part ? ask(host.pid, "trim --dry-run") : NULL;
        int64_t before = rss(host.pid);
        json_t *result = ask(host.pid, "trim");
        int64_t released = before - rss(host.pid);
        ck_assert_msg(in_part || released > (int64_t)(24 * MIB), "%s: %ld", subject->name,
                      released);
        assert_near(figure(result, "released_bytes"), released, 2 * MIB);
        if (plan != NULL) {
            assert_near(figure(plan, "reclaimable_bytes"), released, 3 * MIB);
            ck_assert_int_lt(figure(ask(host.pid, "trim --dry-run"), "reclaimable_bytes"), MIB);
        } else {
            assert_unsupported(host.pid, "trim --dry-run", subject->name);
            assert_contains(notes_of(result), "larger than its own");
        }
        if (!subject->counts_blocks) {
            assert_contains(notes_of(result), "running thread");
        }
        host_ask(&host, "fill");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(native_stats_has_the_allocators_figures_and_adds_up)
{
    for (const struct subject *subject = subjects; subject < END; subject++) {
        struct host host = subject_start(subject);
        free_pages(&host, subject);
        json_t *stats = ask(host.pid, "native_stats");
        json_t *truth = parse(host_ask(&host, "figures"));
        int64_t total = 0;
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach (json_object_get(stats, "resident"), key, value) {
            total += json_integer_value(value);
        }
        ck_assert_int_eq(total, figure(stats, "rss_bytes"));
        assert_near(total, rss(host.pid), 2 * MIB);
        if (subject->counts_blocks) {
            assert_near(figure(stats, "heap_in_use_bytes"), figure(truth, "in_use_bytes"),
                        64 * KIB);
            assert_near(figure(stats, "heap_free_bytes"), figure(truth, "free_bytes"), 64 * KIB);
        } else {
            ck_assert_ptr_null(json_object_get(stats, "heap_in_use_bytes"));
            assert_contains(notes_of(stats), "tells no thread");
        }
        if (subject != subjects) {
            ck_assert_ptr_null(json_object_get(json_object_get(stats, "resident"), "heap_bytes"));
            assert_contains(notes_of(stats), "counts as other anonymous memory");
        }
    }
}

static void assert_finding(pid_t pid, const char *kind, int64_t bytes)
{
    json_t *result = ask(pid, "diagnose");
    json_t *finding = find_entry(result, "findings", "kind", kind);
    ck_assert_msg(finding != NULL, "no %s in %s", kind, shown(result));
    assert_near(figure(finding, "bytes"), bytes, 7 * MIB); /* tcmalloc's caches keep up to 5 */
}

START_TEST(diagnose_tells_free_pages_from_fragmentation)
{
    for (const struct subject *subject = subjects; subject < END; subject++) {
        struct host host = subject_start(subject);
        json_t *idle = ask(host.pid, "diagnose");
        ck_assert_ptr_nonnull(find_entry(idle, "findings", "kind", "healthy"));
        if (subject->counts_blocks) {
            free_pages(&host, subject);
            if (subject_trims_in_part(subject)) {
                ck_assert_ptr_null(
                    find_entry(ask(host.pid, "diagnose"), "findings", "kind", "reclaimable"));
            } else {
                assert_finding(host.pid, "reclaimable", 56 * MIB);
            }
            host = subject_start(subject);
            host_ask(&host, "thin");
            assert_finding(host.pid, "fragmentation", 48 * MIB);
        }
    }
}

START_TEST(the_agents_coming_and_going_costs_the_heap_nothing)
{
    for (const struct subject *subject = subjects; subject < END; subject++) {
        struct host host = host_start("LD_PRELOAD=%s " HOSTS "any_malloc", subject->library);
        int64_t first = 0;
        size_t arenas = 0;
        for (int visit = 0; visit < 8; visit++) {
            ask(host.pid, "malloc_info --raw");
            ask(host.pid, "trim");
            json_t *info = ask(host.pid, "malloc_info");
            ck_assert_str_eq(about(info, "name"), subject->name);
            ask(host.pid, "detach");
            int64_t anonymous = kernel_figure(host.pid, "smaps_rollup", "Anonymous");
            if (visit <= 1) {
                first = anonymous;
                arenas = json_array_size(json_object_get(info, "arenas"));
            }
            ck_assert_int_le(anonymous, first + MIB);
            ck_assert_uint_eq(json_array_size(json_object_get(info, "arenas")), arenas);
        }
        host_ask(&host, "visit");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(a_host_that_allocates_without_pause_is_unharmed)
{
    for (const struct subject *subject = JEMALLOC; subject < END; subject++) {
        struct host host = host_start("MALLOC_CONF=background_thread:true LD_PRELOAD=%s:" AGENT
                                      " " HOSTS "watchful allocating 2",
                                      subject->library);
        shell("for i in $(seq 20); do printf 'malloc_info\\nmalloc_info --raw\\ntrim\\n'; done "
              ">batch");
        struct outcome outcome = hpcmd("%d -f batch --json >answers && wc -l <answers", host.pid);
        ck_assert_msg(outcome.status == 0, "%s: %s", subject->name, outcome.err);
        ck_assert_int_eq(atoi(outcome.out), 60);
        ck_assert_str_eq(host_ask(&host, ""), "0");
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(an_unknown_allocator_is_named_and_no_zeros_are_printed)
{
    static const char *const commands[] = {"malloc_info", "malloc_info --raw", "trim",
                                           "trim --dry-run"};
    struct host host = host_start("LD_PRELOAD=" BUMP_MALLOC ":" AGENT " " HOSTS "any_malloc");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_unsupported(host.pid, commands[i], "bump_malloc");
    }
    json_t *stats = ask(host.pid, "native_stats");
    ck_assert_ptr_null(json_object_get(stats, "heap_in_use_bytes"));
    ck_assert_int_gt(figure(stats, "rss_bytes"), MIB);
}

static void assert_serves(const char *preloaded, const char *name)
{
    struct host host = host_start("LD_PRELOAD=%s:" AGENT " ./host", preloaded);
    host_ask(&host, "fill");
    json_t *info = ask(host.pid, "malloc_info");
    ck_assert_str_eq(about(info, "name"), name);
    assert_near(figure(info, "in_use_bytes"), 64 * MIB, MIB);
    ck_assert_int_eq(host_finish(&host), 0);
}

START_TEST(the_allocator_is_found_however_it_came_in)
{
    build_any_malloc("-l:libtcmalloc_minimal.so.4");
    assert_serves("", "tcmalloc");
    assert_serves("libjemalloc.so.2", "jemalloc");
    build_any_malloc("-rdynamic " LIBRARIES "libjemalloc_pic.a");
    assert_serves("", "jemalloc");
    build_prefixed_jemalloc("je_");
    build_any_malloc("-rdynamic -Wl,-u,je_malloc prefixed.a "
                     "-Wl,--defsym=malloc=je_malloc,--defsym=free=je_free,"
                     "--defsym=calloc=je_calloc,--defsym=realloc=je_realloc");
    assert_serves("", "jemalloc");
}

START_TEST(a_programs_stub_for_malloc_misleads_nobody)
{
    build_any_malloc("-fno-pie -no-pie");
    ck_assert_int_eq(
        shell("readelf -W --dyn-syms host | grep -E ': 0*[1-9a-f][0-9a-f]* .* UND malloc@'").status,
        0);
    assert_serves("", "glibc");
    assert_serves("libtcmalloc_minimal.so.4:libjemalloc.so.2", "tcmalloc");
    assert_serves("libjemalloc.so.2:libtcmalloc_minimal.so.4", "jemalloc");
    assert_serves("libc.so.6:libjemalloc.so.2", "glibc");
}

START_TEST(two_allocators_are_both_reported_and_trimmed)
{
    build_prefixed_jemalloc("_rjem_");
    build_any_malloc("-rdynamic -Wl,-u,_rjem_malloc prefixed.a");
    for (size_t i = 0; i < 2; i++) {
        struct host host = host_start(NO_DECAY "SECOND_MALLOC=_rjem_malloc SECOND_FREE=_rjem_free "
                                               "LD_PRELOAD=%s:" AGENT " ./host",
                                      subjects[i].library);
        host_ask(&host, "second");
        host_ask(&host, "fill");
        json_t *info = ask(host.pid, "malloc_info");
        json_t *others = json_object_get(info, "other_allocators");
        ck_assert_str_eq(about(info, "name"), subjects[i].name);
        assert_near(figure(info, "in_use_bytes"), 64 * MIB, MIB);
        ck_assert_uint_eq(json_array_size(others), 1);
        ck_assert_str_eq(about(json_array_get(others, 0), "name"), "jemalloc");
        assert_near(figure(json_array_get(others, 0), "in_use_bytes"), 8 * MIB, MIB);
        assert_near(figure(ask(host.pid, "sample"), "heap_in_use_bytes"), 72 * MIB, MIB);
        assert_near(figure(ask(host.pid, "watch --count 1"), "heap_in_use_bytes"), 72 * MIB, MIB);
        assert_near(atoll(hpcmd("%d metrics | sed -n 's/^hpcmd_heap_in_use.* //p'", host.pid).out),
                    72 * MIB, MIB);
        assert_contains(hpcmd("%d malloc_info", host.pid).out, "Also in the process: jemalloc");
        assert_finding(host.pid, "reclaimable", 56 * MIB);
        host_ask(&host, "drop");
        assert_near(figure(ask(host.pid, "trim --dry-run"), "reclaimable_bytes"), 112 * MIB,
                    4 * MIB);
        int64_t before = rss(host.pid);
        ask(host.pid, "trim");
        assert_near(before - rss(host.pid), 112 * MIB, 4 * MIB);
        ck_assert_int_eq(host_finish(&host), 0);
    }
}

START_TEST(each_form_of_mimallocs_version_is_read)
{
    static const char *const forms[][2] = {
        {"209", "2.0.9"}, {"3010", "3.0.10"}, {"30403", "3.4.3"}, {"30600", "3.6.0"}};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        shell("echo 'int mi_version(void) { return %s; } void mi_thread_init(void) {} "
              "void mi_collect(void) {}' | cc -shared -xc - -o version.so",
              forms[i][0]);
        struct host host = host_start("LD_PRELOAD=./version.so:" AGENT " " HOSTS "idle");
        json_t *sample = ask(host.pid, "sample");
        ck_assert_str_eq(
            about(json_array_get(json_object_get(sample, "other_allocators"), 0), "version"),
            forms[i][1]);
        host_finish(&host);
    }
}

static int64_t redis_figure(const char *key)
{
    return atoll(shell("redis-cli -s socket info memory | sed -n 's/^%s://p'", key).out);
}

static bool agrees_with_redis(pid_t pid)
{
    json_t *info = ask(pid, "malloc_info");
    json_t *own = json_object_get(info, "own");
    const int64_t pairs[][2] = {
        {figure(info, "in_use_bytes"), redis_figure("allocator_allocated")},
        {figure(own, "active_bytes"), redis_figure("allocator_active")},
        {figure(own, "resident_bytes"), redis_figure("allocator_resident")},
    };
    bool agrees = true;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        agrees = agrees && llabs(pairs[i][0] - pairs[i][1]) <= pairs[i][1] / 50;
    }
    return agrees;
}

START_TEST(redis_agrees_and_shrinks)
{
    setenv("MALLOC_CONF", "dirty_decay_ms:-1", 1);
    struct service redis = service_start_redis();
    ck_assert_int_eq(shell("redis-cli -s socket eval \"for i = 1, 50000 do redis.call('setrange', "
                           "'k' .. i, 3000, 'x') end for i = 10001, 50000 do "
                           "redis.call('del', 'k' .. i) end\" 0")
                         .status,
                     0);
    /* redis refreshes these figures ten times a second. */
    eventually(agrees_with_redis(redis.pid));
    ck_assert_int_gt(redis_figure("allocator_allocated"), 28 * MIB);
    json_t *plan = ask(redis.pid, "trim --dry-run");
    int64_t before = rss(redis.pid);
    json_t *result = ask(redis.pid, "trim");
    ck_assert_int_gt(before - rss(redis.pid), 100 * MIB);
    assert_near(figure(plan, "reclaimable_bytes"), before - rss(redis.pid), 4 * MIB);
    assert_near(figure(result, "released_bytes"), before - rss(redis.pid), 2 * MIB);
    eventually(agrees_with_redis(redis.pid));
    ck_assert_int_eq(shell("%s", redis.request).status, 0);
    service_stop(&redis);
}

int main(void)
{
    return RUN_TESTS(figures_are_the_allocators_own, jemallocs_arenas_and_size_classes_add_up,
                     trim_lowers_rss_by_what_it_says_and_predicts,
                     native_stats_has_the_allocators_figures_and_adds_up,
                     diagnose_tells_free_pages_from_fragmentation,
                     the_agents_coming_and_going_costs_the_heap_nothing,
                     a_host_that_allocates_without_pause_is_unharmed,
                     an_unknown_allocator_is_named_and_no_zeros_are_printed,
                     the_allocator_is_found_however_it_came_in,
                     a_programs_stub_for_malloc_misleads_nobody,
                     two_allocators_are_both_reported_and_trimmed,
                     each_form_of_mimallocs_version_is_read, redis_agrees_and_shrinks);
}
