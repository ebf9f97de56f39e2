/* The alert rules and the systemd units in docs/fleet, read by the programs that they are for. */
#include "tests/support/harness.h"

#define FOLDER SOURCE_DIR "/docs/fleet/"

static void assert_passes(struct outcome outcome)
{
    ck_assert_msg(outcome.status == 0, "%.1500s%.1500s", outcome.out, outcome.err);
}

START_TEST(the_alerts_fire_when_they_should_and_only_then)
{
    assert_passes(shell("promtool test rules " SOURCE_DIR "/tests/data/alerts_test.yml"));
}
END_TEST

START_TEST(the_rules_use_only_metrics_that_the_page_lists_and_the_cli_prints)
{
    assert_passes(shell("names=$(grep -o 'hpcmd_[a-z_]*' " FOLDER "alerts.yml) && "
                        "for name in $names; do "
                        "grep -q \"$name\" " SOURCE_DIR "/docs/fleet.md && "
                        "grep -q \"\\\"${name#hpcmd_}\\\"\" " SOURCE_DIR
                        "/cli/fleet/exposition.c || "
                        "{ echo $name; exit 1; }; done"));
}
END_TEST

START_TEST(systemd_finds_no_fault_in_the_units)
{
    struct outcome outcome =
        shell("sed 's|/usr/local/bin/hpcmd|" HPCMD "|' " FOLDER "hpcmd-metrics.service "
              ">hpcmd-metrics.service && cp " FOLDER "hpcmd-metrics.timer . && "
              "systemd-analyze verify --man=no ./hpcmd-metrics.service ./hpcmd-metrics.timer");
    assert_passes(outcome);
    ck_assert_msg(strstr(outcome.err, "hpcmd") == NULL, "%s", outcome.err);
}
END_TEST

int main(void)
{
    return RUN_TESTS(the_alerts_fire_when_they_should_and_only_then,
                     the_rules_use_only_metrics_that_the_page_lists_and_the_cli_prints,
                     systemd_finds_no_fault_in_the_units);
}
