/* Figures under the conditions of production, alone and in seeded mixes. It needs root. */
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/array.h"
#include "tests/support/mixed.h"

enum filter {
    FILTER_NONE,
    FILTER_OF_SERVICE,   /* systemd's @system-service kills on mincore() */
    FILTER_OF_CONTAINER, /* Docker's fails move_pages() */
    FILTER_OF_BOTH,      /* a service without @resources */
};

struct mix {
    struct host host;
    const char *ledger;
};

static struct mix start(enum filter filter, bool is_preloaded, int seed, const char *conditions)
{
    const char *filters[] = {"", text(HOSTS "filtered kill %d ", SYS_mincore),
                             text(HOSTS "filtered deny %d ", SYS_move_pages),
                             text(HOSTS "filtered kill %d,%d ", SYS_mincore, SYS_move_pages)};
    struct mix mix = {host_start("%senv %s" HOSTS "mixed %d %s", filters[filter],
                                 is_preloaded ? PRELOAD : "", seed, conditions),
                      NULL};
    mix.ledger = host_read(&mix.host);
    return mix;
}

START_TEST(pages_that_were_only_read_are_in_no_figure)
{
    for (enum filter filter = 0; filter <= FILTER_OF_BOTH; filter++) {
        struct host plain = start(filter, false, 1, "").host;
        struct host host = start(filter, false, 1, "only_read huge_zero").host;
        json_t *stats = mixed_check_parts(host.pid);
        ck_assert_int_gt(part(stats, "heap_resident", "in_use_bytes"), MIB);
        /* The two written huge pages are all that it has more. */
        assert_near(mixed_check_trim(host.pid) - mixed_check_trim(plain.pid), 4 * MIB, MIB);
        host_finish(&host);
        host_finish(&plain);
    }
}
END_TEST

START_TEST(locked_pages_are_a_part_of_their_own)
{
    struct host host = start(FILTER_NONE, false, 1, "lock_all").host;
    ck_assert_int_gt(part(mixed_check_parts(host.pid), "heap_resident", "locked_bytes"), 14 * MIB);
    assert_contains(notes_of(ask(host.pid, "trim --dry-run")), "locked in memory");
    ck_assert_int_lt(figure(ask(host.pid, "sample --resident"), "heap_reclaimable_bytes"), MIB);
    ck_assert_int_lt(mixed_check_trim(host.pid), MIB);
}
END_TEST

START_TEST(a_service_that_dropped_root_gets_true_figures)
{
    for (enum filter filter = 0; filter < FILTER_OF_BOTH; filter++) {
        struct host host = start(filter, false, 1, "drop_root").host;
        ck_assert_int_gt(mixed_check_trim(host.pid), 14 * MIB);
        ck_assert_int_gt(part(mixed_check_parts(host.pid), "heap_resident", "in_use_bytes"), 0);
        host_finish(&host);
    }
}
END_TEST

START_TEST(what_the_kernel_will_not_tell_is_left_out)
{
    const struct mix blind[] = {start(FILTER_OF_BOTH, false, 1, "only_read drop_root"),
                                start(FILTER_OF_CONTAINER, false, 1, "only_read drop_root"),
                                start(FILTER_OF_CONTAINER, false, 1, "only_read forked")};
    for (size_t i = 0; i < COUNT_OF(blind); i++) {
        pid_t pid = blind[i].host.pid;
        struct outcome refusal = hpcmd("%d trim --dry-run", pid);
        ck_assert_int_eq(refusal.status, 1);
        assert_contains(refusal.err, "may not ask the kernel");
        json_t *stats = ask(pid, "native_stats");
        ck_assert_ptr_null(json_object_get(stats, "heap_resident"));
        ck_assert_int_gt(figure(stats, "heap_free_bytes"), 30 * MIB);
        assert_contains(notes_of(stats), "may not ask the kernel");
        ck_assert_ptr_null(
            json_object_get(ask(pid, "sample --resident"), "heap_reclaimable_bytes"));
        ck_assert_int_gt(figure(ask(pid, "trim"), "released_bytes"), 14 * MIB);
    }
}
END_TEST

START_TEST(in_any_mix_the_parts_add_up_the_dry_run_holds_and_the_leaks_are_the_ledgers)
{
    static const char *const conditions[] = {"only_read", "huge_zero", "threaded",  "wiped",
                                             "shared",    "leaky",     "lock_some", "lock_all",
                                             "forked",    "drop_root"};
    for (unsigned seed = 0; seed < 24; seed++) {
        unsigned state = seed;
        const char *chosen = "";
        for (size_t i = 0; i < COUNT_OF(conditions); i++) {
            bool is_rare = strcmp(conditions[i], "lock_all") == 0;
            chosen = rand_r(&state) % (is_rare ? 6 : 2) == 0 ? text("%s %s", chosen, conditions[i])
                                                             : chosen;
        }
        /* Without move_pages(), some mixes have no figures; the test above has those. */
        bool needs_nodes = strstr(chosen, "forked") != NULL || strstr(chosen, "drop_root") != NULL;
        enum filter filter = rand_r(&state) % (needs_nodes ? 2 : 4);
        struct mix mix = start(filter, rand_r(&state) % 2 == 0, (int)seed, chosen);
        json_t *leaks = ask(mix.host.pid, "leaks --force");
        const char *found =
            text("%ld %ld", figure(leaks, "leaked_blocks"), figure(leaks, "leaked_bytes"));
        ck_assert_msg(strcmp(found, mix.ledger) == 0, "seed %u, filter %d,%s: %s, not %s", seed,
                      filter, chosen, found, mix.ledger);
        int64_t rss_bytes = figure(mixed_check_parts(mix.host.pid), "rss_bytes");
        ck_assert_int_lt(figure(leaks, "unexamined_bytes"), rss_bytes);
        mixed_check_trim(mix.host.pid);
        mixed_check_parts(mix.host.pid);
        ck_assert_int_eq(host_finish(&mix.host), 0);
    }
}
END_TEST

int main(void)
{
    return RUN_TESTS(
        pages_that_were_only_read_are_in_no_figure, locked_pages_are_a_part_of_their_own,
        a_service_that_dropped_root_gets_true_figures, what_the_kernel_will_not_tell_is_left_out,
        in_any_mix_the_parts_add_up_the_dry_run_holds_and_the_leaks_are_the_ledgers);
}
